"""LLVM functions that stand in for Numba's allocator and its reference counts.

No list or array leaves the call that made it, so its memory can be the stack's. Each has a *header*, in the place of
Numba's `MemInfo`, and an *area* for its data. Data that outgrow the area move to the heap.

A *slot* is a header and an area that belong to one place in the code. It is cleared when it is used again and when its
function returns, so its count does not matter. No function here lets its header's address escape, which lets LLVM keep
the header in registers. A *block* is a header and an area side by side, from a *pool* or from the heap. It is given
back when its count, which need not be atomic, falls to 0.
"""

HEADER_TYPE = "{ i64, ptr, ptr, ptr, i64, ptr, ptr, ptr }"
"""The count, the items' destructor, the area, the data (where Numba has it), and the room for data in bytes.
A block's also has its own address, its pool or null, and the next free block."""

_HEADER = 64
_BLOCK_AREA = 256
_BLOCK = _HEADER + _BLOCK_AREA
_BLOCKS = 64
_ENDLESS = 2**62  # A count that never falls to 0.

POOL_TYPE = f"{{ ptr, i64, [{_BLOCKS} x [{_BLOCK} x i8]] }}"
"""The first free block, how many have ever been taken, and the blocks."""

_FIELDS = "\n".join(
    f"  %{name}.at = getelementptr inbounds i8, ptr %header, i64 {8 * position}"
    for position, name in enumerate(["count", "destructor", "area", "data", "room", "block", "pool", "next"])
)

FUNCTIONS = f"""
declare noalias ptr @NRT_Allocate(i64) nounwind
declare void @NRT_Free(ptr captures(none)) nounwind
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define void @stack.open(ptr %header, ptr %area) alwaysinline {{
{_FIELDS}
  store ptr null, ptr %destructor.at
  store ptr %area, ptr %area.at
  store ptr %area, ptr %data.at
  ret void
}}

define void @stack.clear(ptr %header) alwaysinline {{
{_FIELDS}
  %destructor = load ptr, ptr %destructor.at
  %area = load ptr, ptr %area.at
  %data = load ptr, ptr %data.at
  %has_items = icmp ne ptr %destructor, null
  br i1 %has_items, label %items, label %own
items:
  call void %destructor(ptr %data)
  br label %own
own:
  %is_in_area = icmp eq ptr %data, %area
  br i1 %is_in_area, label %done, label %free, !prof !0
free:
  call void @NRT_Free(ptr %data)
  br label %done
done:
  ret void
}}

define ptr @stack.in_slot(ptr %header, ptr %area, i64 %room, i64 %size, ptr %destructor) alwaysinline {{
{_FIELDS}
  call void @stack.open(ptr %header, ptr %area)
  store i64 {_ENDLESS}, ptr %count.at
  store i64 %room, ptr %room.at
  %fits = icmp ule i64 %size, %room
  br i1 %fits, label %made, label %large, !prof !0
large:
  %data = call ptr @stack.MemInfo_varsize_alloc(ptr %header, i64 %size)
  %has_memory = icmp ne ptr %data, null
  br i1 %has_memory, label %made, label %failed, !prof !0
made:
  store ptr %destructor, ptr %destructor.at
  ret ptr %header
failed:
  ret ptr null
}}

define ptr @stack.in_block(ptr %header, ptr %pool, i64 %size, ptr %destructor) alwaysinline {{
{_FIELDS}
  %area = getelementptr inbounds i8, ptr %header, i64 {_HEADER}
  %made = call ptr @stack.in_slot(ptr %header, ptr %area, i64 {_BLOCK_AREA}, i64 %size, ptr %destructor)
  store i64 1, ptr %count.at
  store ptr %header, ptr %block.at
  store ptr %pool, ptr %pool.at
  ret ptr %made
}}

define ptr @stack.on_heap(i64 %size, ptr %destructor) noinline {{
  %header = call ptr @NRT_Allocate(i64 {_BLOCK})
  %has_memory = icmp ne ptr %header, null
  br i1 %has_memory, label %fill, label %failed, !prof !0
fill:
  %made = call ptr @stack.in_block(ptr %header, ptr null, i64 %size, ptr %destructor)
  %is_made = icmp ne ptr %made, null
  br i1 %is_made, label %done, label %undo, !prof !0
done:
  ret ptr %made
undo:
  call void @NRT_Free(ptr %header)
  br label %failed
failed:
  ret ptr null
}}

define ptr @stack.in_pool(ptr %pool, i64 %size, ptr %destructor) {{
entry:
  %header = load ptr, ptr %pool
  %has_free = icmp ne ptr %header, null
  br i1 %has_free, label %reuse, label %count
reuse:
{_FIELDS}
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %pool
  br label %fill
count:
  %taken.at = getelementptr inbounds {POOL_TYPE}, ptr %pool, i64 0, i32 1
  %taken = load i64, ptr %taken.at
  %has_new = icmp ult i64 %taken, {_BLOCKS}
  br i1 %has_new, label %take, label %spent, !prof !0
take:
  %more = add i64 %taken, 1
  store i64 %more, ptr %taken.at
  %new = getelementptr inbounds {POOL_TYPE}, ptr %pool, i64 0, i32 2, i64 %taken
  br label %fill
fill:
  %block = phi ptr [ %header, %reuse ], [ %new, %take ]
  %made = call ptr @stack.in_block(ptr %block, ptr %pool, i64 %size, ptr %destructor)
  ret ptr %made
spent:
  %other = call ptr @stack.on_heap(i64 %size, ptr %destructor)
  ret ptr %other
}}

define void @stack.incref(ptr %header) alwaysinline {{
  %is_borrowed = icmp eq ptr %header, null
  br i1 %is_borrowed, label %done, label %owned
owned:
  %count = load i64, ptr %header
  %more = add i64 %count, 1
  store i64 %more, ptr %header
  br label %done
done:
  ret void
}}

define void @stack.decref(ptr %header) alwaysinline {{
  %is_borrowed = icmp eq ptr %header, null
  br i1 %is_borrowed, label %done, label %owned
owned:
{_FIELDS}
  %count = load i64, ptr %count.at
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr %count.at
  %is_last = icmp eq i64 %fewer, 0
  br i1 %is_last, label %last, label %done
last:
  %block = load ptr, ptr %block.at
  call void @stack.release(ptr %block)
  br label %done
done:
  ret void
}}

define void @stack.release(ptr %header) {{
{_FIELDS}
  call void @stack.clear(ptr %header)
  %pool = load ptr, ptr %pool.at
  %is_pooled = icmp ne ptr %pool, null
  br i1 %is_pooled, label %give_back, label %free_block, !prof !0
give_back:
  %next = load ptr, ptr %pool
  store ptr %next, ptr %next.at
  store ptr %header, ptr %pool
  br label %done
free_block:
  call void @NRT_Free(ptr %header)
  br label %done
done:
  ret void
}}

define ptr @stack.MemInfo_varsize_realloc(ptr %header, i64 %size) alwaysinline {{
{_FIELDS}
  %data = load ptr, ptr %data.at
  %room = load i64, ptr %room.at
  %fits = icmp ule i64 %size, %room
  br i1 %fits, label %stay, label %move, !prof !0
stay:
  ret ptr %data
move:
  %area = load ptr, ptr %area.at
  %is_in_area = icmp eq ptr %data, %area
  %moved = call ptr @stack.move(ptr %data, i64 %room, i64 %size, i1 %is_in_area)
  call void @stack.adopt(ptr %header, ptr %moved, i64 %size)
  ret ptr %moved
}}

; Unless the heap had no memory to give, the data now lie there.
define void @stack.adopt(ptr %header, ptr %data, i64 %size) alwaysinline {{
{_FIELDS}
  %has_memory = icmp ne ptr %data, null
  br i1 %has_memory, label %adopt, label %done, !prof !0
adopt:
  store ptr %data, ptr %data.at
  store i64 %size, ptr %room.at
  br label %done
done:
  ret void
}}

define noalias ptr @stack.move(ptr captures(none) %data, i64 %room, i64 %size, i1 %is_in_area) noinline cold {{
  %moved = call ptr @NRT_Allocate(i64 %size)
  %has_memory = icmp ne ptr %moved, null
  br i1 %has_memory, label %copy, label %done
copy:
  call void @llvm.memcpy.p0.p0.i64(ptr %moved, ptr %data, i64 %room, i1 false)
  br i1 %is_in_area, label %done, label %free
free:
  call void @NRT_Free(ptr %data)
  br label %done
done:
  ret ptr %moved
}}

; A set that grows takes new memory, moves its items, and then frees the old.
define ptr @stack.MemInfo_varsize_alloc(ptr %header, i64 %size) alwaysinline {{
  %data = call ptr @NRT_Allocate(i64 %size)
  call void @stack.adopt(ptr %header, ptr %data, i64 %size)
  ret ptr %data
}}

define void @stack.MemInfo_varsize_free(ptr %header, ptr %old) alwaysinline {{
{_FIELDS}
  %area = load ptr, ptr %area.at
  %is_area = icmp eq ptr %old, %area
  br i1 %is_area, label %done, label %free
free:
  call void @NRT_Free(ptr %old)
  %data = load ptr, ptr %data.at
  %is_current = icmp eq ptr %old, %data
  %left = select i1 %is_current, ptr %area, ptr %data
  store ptr %left, ptr %data.at
  br label %done
done:
  ret void
}}

!0 = !{{!"branch_weights", i32 2000, i32 1}}
"""
