"""LLVM functions that stand in for Numba's allocator and its reference counts.

No list or array leaves the call that made it, so its count need not be atomic, and its memory can be the stack's.
Each has a *header*, in the place of Numba's `MemInfo`, and an *area* for its data. Data that outgrow the area move to
the heap. A *slot* is a header and an area that belong to one place in the code; a *block* is the two side by side, from
a *pool* or from the heap. No function here lets a header's address escape, so LLVM can keep a slot's in registers.
"""

HEADER_TYPE = "{ i64, ptr, ptr, ptr, i64, ptr, ptr, ptr }"
"""The count, the items' destructor, the area, the data (where Numba has it), the room for data in bytes, the block or
null, the block's pool or null, and the next free block."""

_HEADER = 64
_BLOCK_AREA = 256
_BLOCK = _HEADER + _BLOCK_AREA
_BLOCKS = 64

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

define ptr @stack.in_slot(ptr %header, ptr %area, i64 %room, i64 %size, ptr %destructor) alwaysinline {{
{_FIELDS}
  store i64 1, ptr %count.at
  store ptr %destructor, ptr %destructor.at
  store ptr %area, ptr %area.at
  store ptr %area, ptr %data.at
  store i64 %room, ptr %room.at
  store ptr null, ptr %block.at
  %fits = icmp ule i64 %size, %room
  br i1 %fits, label %made, label %large, !prof !0
large:
  %data = call ptr @NRT_Allocate(i64 %size)
  store ptr %data, ptr %data.at
  store i64 %size, ptr %room.at
  %has_memory = icmp ne ptr %data, null
  br i1 %has_memory, label %made, label %failed, !prof !0
made:
  ret ptr %header
failed:
  ret ptr null
}}

define ptr @stack.in_block(ptr %header, ptr %pool, i64 %size, ptr %destructor) alwaysinline {{
{_FIELDS}
  %area = getelementptr inbounds i8, ptr %header, i64 {_HEADER}
  %made = call ptr @stack.in_slot(ptr %header, ptr %area, i64 {_BLOCK_AREA}, i64 %size, ptr %destructor)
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
  %destructor = load ptr, ptr %destructor.at
  %area = load ptr, ptr %area.at
  %data = load ptr, ptr %data.at
  %block = load ptr, ptr %block.at
  %has_items = icmp ne ptr %destructor, null
  %is_moved = icmp ne ptr %data, %area
  %is_block = icmp ne ptr %block, null
  %has_parts = or i1 %has_items, %is_moved
  %has_work = or i1 %has_parts, %is_block
  br i1 %has_work, label %release, label %done
release:
  %moved = select i1 %is_moved, ptr %data, ptr null
  call void @stack.release(ptr %destructor, ptr %data, ptr %moved, ptr %block)
  br label %done
done:
  ret void
}}

define void @stack.release(ptr %destructor, ptr %data, ptr %moved, ptr %header) {{
  %has_items = icmp ne ptr %destructor, null
  br i1 %has_items, label %items, label %own
items:
  call void %destructor(ptr %data)
  br label %own
own:
  %is_in_area = icmp eq ptr %moved, null
  br i1 %is_in_area, label %rest, label %free_data, !prof !0
free_data:
  call void @NRT_Free(ptr %moved)
  br label %rest
rest:
  %is_block = icmp ne ptr %header, null
  br i1 %is_block, label %block, label %done
block:
{_FIELDS}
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
  store ptr %moved, ptr %data.at
  store i64 %size, ptr %room.at
  ret ptr %moved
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
{_FIELDS}
  %data = call ptr @NRT_Allocate(i64 %size)
  store ptr %data, ptr %data.at
  store i64 %size, ptr %room.at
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
