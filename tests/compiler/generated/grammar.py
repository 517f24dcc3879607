"""The pieces from which programs are made. In a template, `$kind` stands for any piece of that kind.

Every program has the ints `a`, `b`, `i` and `j` and the floats `x` and `y`. Only `y` may differ from Python's in its
last bits, so only `y` receives the kind `rough`, and nothing reads it.
"""

import re


def pieces(text):
    """Templates stand one to a line, or several with ` ; ` between them."""
    return [piece for line in text.strip().splitlines() for piece in line.strip().split(" ; ")]


def each(form, names):
    return [form.replace("@", name) for name in names.split()]


LEAVES = {
    "int": pieces("a ; b ; i ; j ; a ; b ; 1 ; 2 ; 3 ; -2 ; self.size ; state.row[1]"),
    "index": pieces("a % 3 ; b % 3 ; i % 3 ; j % 3 - 3 ; a % 3 ; b % 4 ; 0 ; -1"),
    "count": pieces("a % 4 ; b % 5 ; j % 3 ; 3"),
    "bound": pieces("n ; n ; n ; n ; self.size ; 5"),
    "start": pieces("1 ; 1 ; 1 ; 0 ; 2 ; a % 4"),
    "inside": pieces("0 <= u < n ; 0 <= u < n ; v < n ; v < n ; u < n ; 0 <= v < n ; u + v < 2 * n"),
    "divisor": pieces("3 ; -4 ; 7 ; self.size ; (a or 2) ; b"),
    "float": pieces("x ; x ; state.x ; 0.5 ; -2.5 ; 0.1 ; self.rate ; a / 4"),
    "rough": ["x"],
    "bool": pieces("a < b ; a >= 0 ; b % 2 == 0 ; x > 0.3 ; i != j ; a == 2"),
    "list": pieces("items ; items ; [a, b, 2] ; [b, 1, a, 1]"),
    "tuple": pieces("state.row ; state.row ; (a, b, 2) ; STEPS"),
    "items": pieces("items ; state.row ; self.costs ; range(a % 4, 6)"),
    "reals": pieces("[x, 0.1, 0.7, -x] ; (0.1, x, 0.2, 1e16, -1e16) ; self.prices"),
    "dict": pieces("table ; PRICES"),
    "set": pieces("{a, b, 2} ; HOLES ; seen"),
    "text": pieces('NAMES[a % 3] ; NAMES[b % 3] ; "sun"'),
    "word": pieces('NAMES[a % 3] ; "sunsun" ; ""'),
    "frozen": pieces("frozenset(state.row) ; frozenset([a, 2])"),
    "long": pieces("(2**64 - 1) ; (2**63 + a)"),
    "point": pieces("Point(a, b) ; Point(j)"),
    "stock": pieces("Stock(a, x) ; Stock(b)"),
    "move": pieces("MOVES[a % 4] ; Move.UP"),
    "ints": pieces("cells ; cells ; state.cells ; self.stock"),
    "floats": pieces("levels ; WEIGHTS"),
    "small": pieces("state.board[a % 3] ; SMALL"),
    "matrix": pieces("grid ; GRID"),
    "flags": pieces("(cells > b) ; (state.cells % 2 == 0)"),
    "statement": pieces("a += b % 5 ; b = (b + a + i) % 23 ; x += 0.5 * j ; a -= 1"),
}

LOCALS = {
    "n": "self.size",
    "items": "[a, 4, b, -1]",
    "table": "{0: a, 1: b, 2: 7}",
    "seen": "{1, a % 5}",
    "queue": "deque([b, 3, a])",
    "cells": "state.cells.copy()",
    "levels": "WEIGHTS * x",
    "grid": "GRID - b",
}
"""What a program makes first, if it uses the name."""

PYTHON = {
    "int": [
        *each("($int @ $int)", "+ - * & | ^"),
        *each("($int @ $divisor)", "// %"),
        *each("($int @ $count)", "** << >>"),
        *each("math.@($float)", "floor ceil trunc"),
        *each("@($items)", "len sum min max math.prod"),
        *each("@($int, $int)", "min max math.gcd"),
        *pieces("""
            (-$int) ; (+$int) ; (~$int) ; abs($int) ; int($float) ; int($bool) ; round($float) ; round($int, 1)
            ($int if $bool else $int) ; ($int or $int) ; ($int and $int) ; ($bool + $int) ; pow($int, $count)
            divmod($int, $divisor)[a % 2] ; max($int, $int, $int) ; ($int).bit_count() ; math.factorial($count)
            math.comb($count + 3, $count) ; $list[$index] ; $tuple[$index] ; self.costs[$int] ; RAGGED[$index][-1]
            $list.count($int) ; $tuple.count($int) ; $list.index(a) ; sum($items, $int) ; len(range($int, 9, $divisor))
            sum(v * $int for v in $items) ; sum(v > $int for v in $items) ; sum(1 for v in $items if v % 2)
            max(v % 3 for v in $items) ; min((v for v in $items if v > b), default=$int) ; sum(map(abs, $items))
            max($items, key=lambda v: v % 3) ; min($items, key=lambda v: abs(v - a)) ; min($items, key=abs)
            next((v for v in $items if v > $int), -1) ; sum(u * v for u, v in zip($items, $items))
            sum(u * v for u, v in enumerate($items)) ; sum(u * v for u, v in enumerate($items, start=1))
            sum(u - 2 * v for u, v in itertools.product($items, range(2))) ; digest($list) ; digest($tuple)
            $dict[$count] ; $dict.get($int, -1) ; len($dict) ; sum($dict.values()) ; max($dict.keys())
            sum(u * v for u, v in $dict.items()) ; max(PRICES, key=lambda v: PRICES[v] % 3) ; Counter($list)[$int]
            len($set) ; sum($set) ; max($set) ; len($text) ; FARES[$text] ; NAMES.index($text) ; MAP[$index].count("#")
            $point.row ; $point[1] ; $point.distance ; $stock.count ; astuple($stock)[0] ; $move.value[0]
            Grade($index % 3).value ; (Grade.WORN + $int) ; clamp($int, high=$int) ; self.double($int) ; square($int)
            (lambda v: v + a)($int) ; self.rule($int)
            rng.integers(1 + $count) ; rng.integers($int, 12) ; rng.integers(-3, $count, endpoint=True)
            rng.choice($list) ; rng.choice(3, p=[0.2, 0.5, 0.3]) ; rng.binomial($count, 0.3) ; rng.poisson(1 + $count)
            rng.geometric(0.4) ; rng.negative_binomial(2, 0.5) ; rng.draw(DEMAND) ; rng.hypergeometric($count, 4, 3)
        """),
    ],
    "float": [
        *each("($float @ $float)", "+ - * / // %"),
        *each("($float @ $int)", "+ * /"),
        *each("@($float, $float)", "min max math.copysign"),
        *each("@($reals)", "sum min max math.prod"),
        *pieces("""
            ($int / $divisor) ; float($int) ; (-$float) ; abs($float) ; math.fabs($float) ; round($float, $count)
            math.sqrt(abs($float)) ; ($float if $bool else $int) ; max($float, $int) ; min($float, math.inf)
            divmod($float, 0.3)[1] ; sum(v * $float for v in $items) ; sum(v / 10 for v in $reals)
            sorted($reals)[$index] ; self.prices[$index] ; $stock.worth() ; (math.pi * $int) ; rng.random()
            rng.uniform(-1, $count)
        """),
    ],
    "rough": [
        *each("math.@($float)", "exp expm1 sin cos tan atan tanh"),
        *each("math.@(abs($float))", "log log2 log10 log1p gamma lgamma"),
        *each("math.@($float % 1)", "asin acos"),
        *each("math.@($float, $float)", "atan2 hypot"),
        *pieces("""
            (abs($float) ** $float) ; ($float ** $count) ; (2.0 ** $int) ; math.pow($float, $int) ; math.log($count, 3)
            rng.normal($float, 2) ; rng.exponential(1 + $count) ; rng.standard_normal() ; rng.gamma($count, 2)
            rng.beta(0.5, 1 + $count) ; rng.lognormal(0, $count) ; rng.weibull(1 + $count) ; rng.gumbel($float)
            rng.triangular(-1, 0, $count) ; rng.logistic($int) ; rng.laplace($float, 2) ; rng.pareto(2 + $count)
            rng.rayleigh($count) ; rng.wald(2, 1 + $count) ; rng.chisquare(1 + $count) ; rng.standard_t(3)
            rng.dirichlet([1, $count])[1] ; rng.multivariate_normal([0, $int], [[2, 1], [1, 2]])[$index % 2]
        """),
    ],
    "bool": [
        *each("($int @ $int)", "< <= == != > >="),
        *each("($float @ $int)", "< == >="),
        *each("($bool @ $bool)", "and or & | ^ =="),
        *each("($tuple @ $tuple)", "== <"),
        *each("($set @ $set)", "== <="),
        *each("math.@($float * 1e308)", "isinf isfinite isnan"),
        *each("($int in $@)", "items set dict"),
        *pieces("""
            ($word in $word) ; ($word == $text) ; $word.endswith($word) ; ($long < $long) ; (not $long & $int)
            ($frozen <= $set) ; ($frozen == $set) ; ($int in $frozen)
            (not $bool) ; (not $int) ; bool($float) ; bool($list) ; (0 <= $int < self.size) ; ($int not in (1, 2, 5))
            ($list == $list) ; ($list != []) ; any($items) ; all($items) ; any(v > $int for v in $items)
            all(v != $int for v in $items) ; math.isclose($float, $float, abs_tol=0.2) ; ((a, b) in WALLS)
            ($text == $text) ; ($text in ("sun", "fog")) ; (MAP[$index][$index] == "#") ; ($point == $point)
            ($stock == $stock) ; ($move is Move.UP) ; ($move.name == "LEFT") ; isinstance($stock, Stock)
            ($dict.get($int) is None) ; (rng.random() < $float) ; rng.bernoulli(0.3)
        """),
    ],
    "list": pieces("""
        list($items) ; sorted($items) ; sorted($items, reverse=True) ; sorted($items, key=lambda v: v % 2)
        sorted($items, key=lambda v: abs(v - a), reverse=True) ; sorted($set) ; list(reversed($items))
        ($list + $list) ; ([$int] * (1 + $count)) ; $list[$index:] ; $list[::-1] ; $list[$int:$int] ; $list.copy()
        [v + $int for v in $items] ; [v for v in $items if v != $int] ; [u * v for u in range($count) for v in $items]
        ($list if $bool else []) ; [*$list, $int] ; copy.copy($list) ; copy.deepcopy($list) ; list(map(abs, $items))
        [sum(column) for column in zip(*SQUARE)]
    """),
    "tuple": pieces("""
        ($int, $int, $int) ; tuple($items) ; ($tuple + ($int,)) ; (*$tuple[1:], $int) ; $tuple[::-1] ; $tuple[$index:]
        tuple(v - $int for v in $items) ; (state.row[:a % 4] + ($int,) + state.row[a % 4 + 1:])
    """),
    "items": pieces("$list ; $tuple ; range($count, 7, 2) ; range(5, $count, -1)"),
    "reals": pieces("[v * $float for v in $items] ; ($float, $float, $float)"),
    "dict": pieces(
        "{v: v + $int for v in range(4)} ; {0: $int, 1: $int, 3: 0} ; dict(zip(range(4), $items))"
    ),
    "set": pieces("set($items) ; {v % 3 for v in $items}"),
    "word": pieces("""
        ($word + $word) ; $word[$index:] ; $word[::-1] ; ($word * $count) ; $word.replace($word, $text) ; str($int)
        "-".join([$word, $word]) ; f"{a}-{NAMES[b % 3]}" ; ($word if $bool else $text)
    """),
    "frozen": [
        *each("($frozen @ $set)", "| & - ^"),
        *pieces(
            "frozenset($items) ; frozenset(v % 3 for v in $frozen) ; ($frozen if $bool else frozenset())"
        ),
    ],
    "long": [
        *each("($long @ $long)", "& | ^ + -"),
        *pieces(
            "($long << $count * 9) ; ($long >> $count) ; (~$long) ; ($long * $int) ; ($long if $bool else $int)"
        ),
    ],
    "text": pieces('("fog" if $bool else $text) ; rng.choice(NAMES)'),
    "point": pieces(
        "Point($int, column=$int) ; $point._replace(row=$int) ; $point.moved($move) ; ($point + $point)"
    ),
    "stock": pieces("Stock($int, $float) ; replace($stock, count=$int) ; copy.copy($stock)"),
    "move": pieces("(Move.LEFT if $bool else $move) ; Move((0, a % 2 * 2 - 1))"),
    "statement": [
        *pieces("""
            a = $int ; b = $int ; a += $int ; b -= $int ; x = $float ; x += $float ; y += $rough ; a, b = $int, a
            a, b = divmod($int, $divisor) ; a, b = $point ; items[$index] = $int ; items[$index] += $int
            items.append($int) ; items.extend($list) ; items.insert($int, $int) ; b = items.pop() ; items.sort()
            a = items.pop($index) ; items.remove(4) ; items.reverse() ; del items[$index] ; items += $list
            items[a % 3], items[-1] = items[-1], items[a % 3] ; rng.shuffle(items) ; table[$index % 3] += $int
            seen.add($int) ; seen.discard($int) ; assert $bool or a < 5, "too many"
        """),
        "a, *rest = $list\nb += len(rest)",
        "if (j := $int) > b:\n    $body",
        "if $bool:\n    $body",
        "if $bool:\n    $body\nelif $bool:\n    $body\nelse:\n    $body",
        "if $bool and a > 3:\n    return b, a, x, y",
        "if $bool and a > 6:\n    raise ValueError(f'{a} is too large')",
        "match $index:\n    case 0:\n        $body\n    case 1 | 2:\n        $body",
        "match (a % 2, $int):\n    case (0, v):\n        b += v\n    case (_, 2):\n        $body",
        "other = items\nother[0] = $int\na += items[0]",
        "stock = Stock(a)\nstock.count += $int\nb = stock.count",
        "named = {'low': a, 'high': $int}\nnamed['low'] += 1\nb = {**named, 'high': 2}['low'] + named['high']",
        "counts = {}\nfor v in $items:\n    counts[v % 3] = counts.get(v % 3, 0) + 1"
        "\nb = digest(list(counts.values()))",
        "rows = [[0] * 3 for _ in range(3)]\nrows[$index][$index] = $int\nb = sum(rows[1]) + rows[0][-1]",
        "pairs = zip($items, $items)\nfor u, v in pairs:\n    a += u * v\nfor u, v in pairs:\n    b += 1",
    ],
    "loop": [
        "for i in range($count):\n    $body",
        "for j in $items:\n    $body",
        "for i, j in enumerate($tuple):\n    if $bool:\n        continue\n    $body",
        "for j in reversed(range($count)):\n    $body\n    if $bool:\n        break\nelse:\n    b += 3",
        "for i in range($bound):\n    for j in range(i + 1, $bound):\n        $body",
        "for move in Move:\n    i, j = move.value\n    $body",
        "for i in range($bound):\n    if $bool:\n        return i, b, x, y\n    $body",
        "$turns = 0\nwhile $bool and $turns < 6:\n    $turns += 1\n    $body",
        "$turns = 0\nwhile True:\n    $body\n    $turns += 1\n    if $turns > 4 or $bool:\n        break",
        "for i in range($bound):\n    u, v = i + $start, $start\n    while v < $bound and 0 <= u < $bound and "
        "OPEN[u]:\n        u, v = u + 1, v + 1\n    a += u",
        "for du, dv in DIRECTIONS:\n    u, v = a % 4 + du, b % 4 + dv\n    while 0 <= u < 4 and 0 <= v < n - 1:"
        "\n        if MAP[u][v] == '#' or $bool:\n            break\n        u, v = u + du, v + dv\n    j += u * 5 + v"
        "\nb += j",
        "u = $start\nwhile u < $bound and self.costs[u] != $int:\n    u += 1\nb += u",
        "for i in range($bound):\n    u = i - 1\n    while u >= 0 and self.costs[u] > $int:"
        "\n        u -= 1\n    b += u",
        "for i in range(n):\n    u, v = i + 1, $start\n    while $inside and $inside and OPEN[u]:"
        "\n        u, v = u + 1, v + 1\n    a += u",
        "for i in range(n):\n    u, v = $start, i\n    while $inside and u < 7:\n        if not $inside:"
        "\n            return u, v, x, y\n        u, v = u + 1, v + $start\n    b += u + v",
    ],
}

NUMPY = {
    "int": [
        *each("$ints.@()", "sum prod min max argmin argmax"),
        *each("np.@($ints)", "sum prod min max argmin argmax count_nonzero"),
        *each("$matrix.@", "sum() max() trace() size ndim shape[0]"),
        *pieces("""
            $ints[$index] ; $ints[$int] ; $matrix[$index, $index] ; $matrix[$index][$index] ; len($ints) ; sum($ints)
            max($ints) ; digest($ints) ; digest($small) ; digest($matrix.ravel()) ; $flags.sum() ; $flags.argmax()
            $small.sum() ; int($small[$index]) ; int($small[$index] * $int) ; int($small[0] + $small[$index])
            np.dot($ints, $ints) ; np.trace($matrix) ; np.argmax($floats) ; np.sum($list) ; np.argmin($tuple)
            np.clip($int, 0, 5) ; np.sign($int) ; np.abs($int) ; np.maximum($int, $int) ; np.int64($int)
            int(np.int8($int)) ; np.searchsorted(np.sort($ints), $int) ; rng.choice($ints)
            rng.integers($small[0], 127)
        """),
    ],
    "float": [
        *each("$floats.@()", "sum mean min max"),
        *each("np.@($float)", "floor ceil rint abs float64"),
        *pieces("""
            $floats[$index] ; $ints.mean() ; np.mean($floats) ; np.sum(TENTHS[$count:] * $float) ; sum($floats)
            np.sqrt(abs($float)) ; np.clip($float, -1, 1) ; np.minimum($float, $float) ; float(np.float32($float))
            ($ints[$index] / $divisor) ; round($floats[$index], 1) ; np.round($float, 1) ; np.median($ints)
        """),
    ],
    "rough": [
        *each("np.@($float)", "exp sin cos tanh"),
        *pieces(
            "np.log(abs($float)) ; np.dot($floats, $floats) ; ($floats @ $floats) ; $floats.std() ; $ints.var()"
        ),
        *pieces("np.exp($floats).sum() ; np.power(1.5, $float)"),
    ],
    "bool": [
        *each("$flags.@()", "any all"),
        *each("np.@($flags)", "any all"),
        *pieces("np.array_equal($ints, $ints) ; ($int in $ints) ; $flags[$index] ; np.isnan($float)"),
    ],
    "list": ["$ints.tolist()", "list($ints)"],
    "tuple": ["tuple($ints)"],
    "ints": [
        *each("($ints @ $ints)", "+ - * &"),
        *each("($ints @ $divisor)", "+ * // %"),
        *each("np.@($ints)", "abs sign sort cumsum flip copy zeros_like ones_like"),
        *each("np.@($ints, $int)", "minimum maximum roll full_like"),
        *each("$matrix.@(axis=a % 2)", "sum min max"),
        *pieces("""
            (-$ints) ; ($ints ** 2) ; $ints[::-1] ; $ints.cumsum() ; $ints[$flags] ; $ints[np.array([2, 0, $index])]
            np.array([$int, $int, $int]) ; np.array($list) ; np.asarray($tuple) ; np.arange($count, $count + 3)
            np.zeros(3, dtype=int) ; np.ones(3, np.int64) ; np.full(3, $int) ; np.where($flags, $ints, $int)
            np.clip($ints, -1, 4) ; np.argsort($ints) ; np.unique($ints) ; np.diff($ints) ; np.flatnonzero($flags)
            np.nonzero($ints)[0] ; np.where($flags)[0] ; np.append($ints[1:], $int) ; np.bincount($ints % 3)
            np.concatenate(($ints[1:], $ints[:1])) ; $floats.astype(np.int64) ; $small.astype(int) ; $flags.astype(int)
            $matrix[$index] ; $matrix[:, $index] ; np.diag($matrix) ; $matrix.diagonal() ; $matrix.flatten()[2:5]
            rng.permutation(3) ; rng.integers(0, 5, size=3) ; rng.multinomial(5, [0.2, 0.3, 0.5])
            rng.multivariate_hypergeometric([2, $count, 3], 4) ; rng.poisson([1, $count, 2]) ; rng.choice(7, 3, False)
        """),
    ],
    "floats": [
        *each("($floats @ $floats)", "+ - * /"),
        *each("np.@($floats)", "floor ceil abs sort cumsum"),
        *pieces("""
            ($ints * $float) ; ($ints / $divisor) ; ($floats % $float) ; np.zeros(3) ; np.full(3, $float)
            np.array([$float, $int, 1]) ; $ints.astype(float) ; np.maximum($floats, 0) ; np.sqrt(np.abs($floats))
            $matrix.mean(axis=0) ; rng.random(3)
        """),
    ],
    "small": [
        *each("($small @ $small)", "+ - *"),
        *pieces("""
            ($small * $int) ; ($small // $divisor) ; (-$small) ; np.abs($small) ; np.maximum($small, $int)
            $ints.astype(np.int8) ; np.array([$int, 1, 100], np.int8) ; state.board[:, $index]
        """),
    ],
    "matrix": pieces("""
        $matrix.T ; ($matrix + $ints) ; ($matrix * $int) ; $matrix[::-1] ; np.rot90($matrix) ; np.fliplr($matrix)
        np.flipud($matrix) ; np.outer($ints, $ints) ; np.arange($count, $count + 9).reshape(3, 3)
        np.full((3, 3), $int) ; np.where($matrix > $int, 1, 0) ; np.array([[a, b, 1], [2, j, 0], [i, 1, $int]])
    """),
    "flags": [
        *each("($ints @ $int)", "== != < >="),
        *each("($flags @ $flags)", "& |"),
        *pieces("(~$flags) ; ($floats > $float) ; ($small < $int) ; ($matrix > $int).any(axis=1)"),
    ],
    "statement": [
        *pieces("""
            cells[$index] = $int ; cells[$index] += $int ; cells[$index] = $float ; cells += $ints ; cells *= $int
            cells[1:] = cells[:-1] ; cells[1:] += cells[:-1] ; cells[:] = $ints ; cells[$flags] = $int ; cells.sort()
            cells[$index:] = $int ; cells.fill($int) ; levels[$index] = $float ; levels -= $floats ; levels /= $divisor
            grid[$index, $index] = $int ; grid[$index] = $ints ; grid[:, $index] += $int ; grid += $ints
            np.fill_diagonal(grid, $int) ; state.cells[$index] -= $int ; state.board[$index, $index] = $int
            state.board[$index, $index] += $int ; state.board[$index] = $small ; rng.shuffle(cells)
        """),
        "view = grid[$index]\nview[0] = $int",
    ],
    "loop": [
        "for j in $ints:\n    $body",
        "for line in $matrix:\n    j = line[0]\n    $body",
        "for du, dv in DIRECTIONS:\n    u, v = a % 3 + du, b % 3 + dv\n    while 0 <= u < 3 and 0 <= v < 3 and "
        "state.board[u, v] > $int:\n        u, v = u + du, v + dv\n    j += u * 4 + v\nb += j",
    ],
}

SHOWN = {
    "int": "a += @",
    "float": "x = @",
    "rough": "y += @",
    "bool": "b += 100 if @ else 0",
    "dict": "b += digest([u * 7 + v for u, v in @.items()])",
    "set": "b += digest(sorted(@))",
    "text": "b += FARES[@]",
    "word": "b += spelling(@)",
    "frozen": "b += digest(sorted(@))",
    "long": "b += (@ >> 58 & 1023) + @.bit_count()",
    "point": "a, b = @",
    "stock": "x = @.worth()",
    "move": "a, b = @.value",
    "matrix": "b += digest(@.flatten())",
    "statement": "@",
    "loop": "@",
    **dict.fromkeys(["list", "tuple", "items", "ints", "small", "flags"], "b += digest(@)"),
    **dict.fromkeys(["reals", "floats"], "x = blend(@)"),
}
"""For each kind, a statement after which a wrong value of `@` shows in the program's result."""

ENDINGS = {
    "items": "b += digest(items)",
    "table": "b += sum(table.values())",
    "seen": "b += sum(seen)",
    "queue": "b += digest(queue)",
    "cells": "b += digest(cells)",
    "levels": "x += blend(levels)",
    "grid": "b += digest(grid.ravel())",
}
"""How the last contents of the containers in `LOCALS` come to show."""

PLACEHOLDER = re.compile(r"\$([a-z]+)")
