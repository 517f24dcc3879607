import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import playout as po
from playout.io.cells import label
from playout.io.labels import read_identifiers, read_labels
from playout.io.sheet import read_sheet
from playout.io.writing import write_csv

CLEAN = """state,action,next_state,probability,reward,done
new,run,new,0.75,10.5,false
new,run,usé,0.25,10,false
new,fix,new,1,-2.25,false
usé,run,usé,0.5,4,false
usé,run,scrap,0.5,-30,true
usé,fix,new,1,-5,false
"""
ONE_ROW = "state,action,next_state,probability,reward\n"
ANSWER = ["new", "usé", "scrap"], ["run", "fix"], [10.375, -2.25, -13, -5, 0, 0], [0, 0, 0.5, 0, 1, 1]


def answer(source):
    table = po.problem(source)
    return table.states, table.actions, table.transitions.reward.tolist(), table.transitions.ending.tolist()


def saved(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n", 3),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        "# " + CLEAN,
        CLEAN.replace("done", "terminated"),
        CLEAN.replace("false", ""),
        CLEAN.replace("false", "FALSCH").replace("true", "WAHR"),
        CLEAN.replace("-30", "($30.00)").replace("-5", "5-"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace("\n", ";\n").replace("done;", "done;note, if any"),
        CLEAN.replace(",", ", ").replace("action", '"action"'),
        CLEAN.replace(",", ";").replace(".", ","),
        "Wear, by state, 2024\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        "sep=,\n" + CLEAN.replace("\n", ",\n") + ",,,,,,\n",
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace("next_state,probability", " Next State ,PROBABILITY").replace("true", "TRUE"),
        CLEAN.replace("usé", "use\u0301", 1).replace("-", "\u2212").replace("0.75", "75%"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert answer(saved(tmp_path, text)) == ANSWER


@pytest.mark.parametrize(
    ("separator", "half", "reward", "expected"),
    [
        (",", "0.5", '"1,250.50"', 1250.5),
        (",", "0.5", '"1,250"', 1250),
        (",", "50%", '"1,250,000"', 1_250_000),
        (",", "50%", "1.250", 1.25),
        (",", '"0,5"', "1.250", 1250),
        (";", "0,5", "1.250", 1250),
        (";", "0.5", "1.250", 1.25),
        (";", "50%", "1,250", 1.25),
        (";", "0,5", "-1.250,5 €", -1250.5),
        (";", "0,5", "1\u202f250,5", 1250.5),
        (";", "0.5", "1'250.5", 1250.5),
        ("\t", "0,500", "1.250", 1250),
    ],
)
def test_the_decimal_mark_tells_what_separates_thousands(tmp_path, separator, half, reward, expected):
    row = separator.join(["ok", "run", "ok", half, reward]) + "\n"
    assert answer(saved(tmp_path, ONE_ROW.replace(",", separator) + row * 2))[2] == [expected]


def test_what_settles_a_column_may_come_late(tmp_path):
    text = "x;note\n" + "7;a\n" * 50_000 + "1.250;café\n"
    assert read_sheet(saved(tmp_path, (text + "0.5;b").encode("cp1252"))).numbers("x")[-2] == 1.25
    with pytest.raises(po.PlayoutError, match=r"row 50002.*decimals or thousands"):
        read_sheet(saved(tmp_path, text)).numbers("x")


def test_rounded_probabilities_are_rescaled(tmp_path):
    rows = "".join(f"ok,run,ok,33.3%,{reward}\n" for reward in (1, 2, 6))
    assert answer(saved(tmp_path, ONE_ROW + rows))[2] == [pytest.approx(3)]


def test_symbols_that_differ_in_case_are_different_states(tmp_path):
    states = ["AA", "Aa", "aa", "k", "K", "rnBq", "rNbq"]
    assert answer(saved(tmp_path, ONE_ROW + "".join(f"{s},go,aa,1,1\n" for s in states)))[0] == states


def workbook(folder, **sheets):
    """The least that makes an .xlsx file, from lists of rows."""

    def cell(value):
        if isinstance(value, str) and not value.startswith("#"):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        kind = {bool: "b", str: "e"}.get(type(value), "n")
        return f'<c t="{kind}"><v>{int(value) if kind == "b" else value}</v></c>'

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(folder / "book.xlsx", "w") as book:
        main = f'<Relationship Id="b" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{main}</Relationships>")
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>')
        links = "".join(
            f'<Relationship Id="{n}" Type="{kind}/worksheet" Target="worksheets/{n}.xml"/>' for n in sheets
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in sheets.items():
            cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
            )
    return folder / "book.xlsx"


def test_a_workbook(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    rows = [["Wear; 2024"], [], list(frame.columns), *frame.to_numpy().tolist()]
    assert answer(str(workbook(tmp_path, Notes=[["Read me"]], Data=rows))) == ANSWER
    with pytest.raises(po.PlayoutError, match="worksheets 'Old', 'New'"):
        answer(workbook(tmp_path, Old=rows, New=rows))
    rows[4][5] = "#N/A"
    with pytest.raises(po.PlayoutError, match="row 5, column 'done': '#N/A'"):
        answer(workbook(tmp_path, Data=rows))
    assert answer(workbook(tmp_path, Data=[rows[2][:5], *[["ok", "run", "ok", "0,5", 1.125]] * 2]))[2] == [
        1.125
    ]


def test_every_format_gives_the_same_table(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    columns = frame.to_dict("list")
    pl.DataFrame(columns).write_parquet(tmp_path / "table.parquet")
    lines = saved(tmp_path, "\n".join(map(json.dumps, frame.to_dict("records"))), "table.jsonl")
    packed = saved(tmp_path, gzip.compress(CLEAN.encode()), "table.CSV.gz")
    frames = frame, frame.convert_dtypes(), frame.astype("category"), frame.set_index(["state", "action"])
    frames += pl.DataFrame(columns), pl.DataFrame(columns).cast({"state": pl.Categorical})
    for source in *frames, str(tmp_path / "table.parquet"), lines, packed:
        assert answer(source) == ANSWER


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_path_is_taken_literally(tmp_path, suffix):
    folder = tmp_path / "x=7" / "it's"
    folder.mkdir(parents=True)
    for name, value in ("log[1]", 1), ("log1", 2):
        with (folder / f"{name}.{suffix}").open("wb") as file:
            getattr(pl.DataFrame({"x": [value]}), f"write_{suffix}")(file)
    assert read_sheet(folder / f"log[1].{suffix}").numbers("x").tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "n/a"), "row 3, column 'probability': 'n/a' is not a number"),
        (
            "Title\n\n" + CLEAN.replace("\nusé,fix,new,1,-5", "\n\n,,\nusé,fix,new,1,"),
            "row 11, column 'reward'.*missing",
        ),
        (CLEAN.replace("-30", "inf"), "row 6, column 'reward'.*infinite"),
        (CLEAN.replace("true", "maybe"), "row 6, column 'done': 'maybe'"),
        (CLEAN.replace("0.75", "1.75"), "row 2: the probability is 1.75"),
        (CLEAN.replace("0.75", "0.7"), r"state 'new', action 'run' \(.*row 2\) sum to 0.95"),
        (CLEAN.replace("true", "false"), "row 6: the next state 'scrap' has no allowed action"),
        (CLEAN.replace("10.5", "10,5"), "Line: 2"),
        (ONE_ROW + 'ok,run,ok,1,"1,050"', "row 2, column 'reward': the comma .* decimals or thousands"),
        (
            ONE_ROW.replace(",", ";") + "ok;run;ok;100%;1.050",
            "row 2, column 'reward': the point .* or thousands",
        ),
        (CLEAN.replace(",", ";").replace("10.5", "10,5"), "row 4, column 'reward'.*point.*row 2.*comma"),
        (CLEAN.replace("10.5", "$10.5").replace("-30", "-€30"), "mixes"),
        (CLEAN.replace("done", "Reward"), "2 columns .* 'reward', 'Reward'"),
        (CLEAN.replace("done", "reward.1"), "2 columns"),
        (CLEAN.replace("usé,fix", "Usé,fix"), "row 7, column 'state': 'Usé' is written 'usé'"),
        (CLEAN.replace("usé,fix", "usé,FIX."), "column 'action'.*alike"),
        (CLEAN.replace("10,false", "10,"), "row 3, column 'done'.*other rows say false"),
        ("episode," + ONE_ROW + "0,a,go,a,0.5,1\n1,a,go,a,0.5,3", "looks like a log.*from_log"),
        (ONE_ROW + "ok,run,ok,0.33,1\n" * 3, "sum to 0.99"),
        (ONE_ROW + "ok,run,ok,0.5,1\nok,run,ok,0.499,1", "sum to 0.999"),
        (CLEAN.replace("reward", "rewards"), "no column 'reward'.*Did you mean 'rewards'"),
        (CLEAN.replace("done", "reward"), "2 columns"),
        (CLEAN + "Total,,,4,-12.75,\n", "row 8"),
        (bytes(range(32)) * 10, "not text"),
        (CLEAN.split()[0], "no rows"),
        ("", "empty"),
        (CLEAN.replace("10.5", '"10,50.5"'), "row 2, column 'reward'.*not a number"),
        pytest.param("Title\n" * 100 + CLEAN, "among the first 100 lines", id="late header"),
        pytest.param("x" * 2_000_001, "over 2 MB", id="endless line"),
        pytest.param(CLEAN * 20 + "x" * 4_000_001, "over 2 MB", id="endless later line"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.problem(saved(tmp_path, text))


@pytest.mark.parametrize("note", ['"open', '"open\n2,"b', "# comment", '5" pipe', '"two\n\nlines"'])
def test_no_row_is_lost_silently(tmp_path, note):
    text = f"x,note\n1,{note}\n3,c\n4,d\n"
    try:
        assert read_sheet(saved(tmp_path, text)).numbers("x").tolist() == [1, *[2] * ("2," in note), 3, 4]
    except po.PlayoutError as error:
        assert note.startswith('"open') and "quote" in str(error)


@pytest.mark.parametrize("name", ["absent.csv", "bad.parquet", "bad.jsonl", "bad.csv.gz", "bad.xlsx"])
def test_an_unreadable_file(tmp_path, name):
    if name.startswith("bad"):
        saved(tmp_path, "not what it says", name)
    with pytest.raises(po.PlayoutError, match=f"Cannot read .*{name}"):
        read_sheet(tmp_path / name)


def test_labels_keep_their_kind(tmp_path):
    sheet = read_sheet(saved(tmp_path, 'a,b,c\n1,1.0,1.1\n007,"(1, 2)",1.10\nNA,2.5,2\n'))
    values, (a, b) = read_labels(sheet, "a", "b")
    assert [values[code] for code in (*a, *b)] == [1, "007", "NA", 1, (1, 2), 2.5]
    assert set(read_labels(sheet, "c").values) == {"1.1", "1.10", 2}


def test_a_state_may_span_columns():
    sheet = read_sheet({"row": [1, 0, 1], "On hand": list("aba"), "r": [0, None, 5], "h": ["b", None, "a"]})
    values, (state, after) = read_labels(sheet, ["row", "on_hand"], ["r", "h"], blank=np.arange(3) == 1)
    assert values == [(0, "b"), (1, "a"), (5, "a")] and values[1].on_hand == "a"
    assert state.tolist() == [1, 0, 1] and after.tolist() == [0, -1, 2]


def test_times_are_ordered_as_times(tmp_path):
    sheet = read_sheet(
        saved(tmp_path, "t,n,d\n2024-01-02 09:00+05:00,10,1/2/24\n2024-01-02T08:00Z,9.5,2/1/24\n")
    )
    assert sheet.times("t").argmin() == 0 and sheet.times("n").argmin() == 1
    with pytest.raises(po.PlayoutError, match="row 2, column 'd'"):
        sheet.times("d")


def test_times_past_2262(tmp_path):
    times = np.array(["2263-01-01", "2261-01-01", "2900-01-01"], "M8[us]")
    pl.DataFrame({"t": times}).write_parquet(tmp_path / "log.parquet")
    for source in {"t": times}, pl.DataFrame({"t": times}), tmp_path / "log.parquet":
        assert read_sheet(source).times("t").argsort().tolist() == [1, 0, 2]


def test_written_text_stays_text_and_reads_back(tmp_path):
    values = [
        "=1+1",
        "+x",
        "-",
        "@a",
        "\tb",
        "007",
        "12",
        "1/2",
        "'=1",
        "'tis",
        "true",
        "a,b",
        'q"',
        "x\ny",
        " é",
        "",
    ]
    values += [-3, 1e-7, 1.5e300, True, (1, ("a", 2.5)), (0, frozenset({1, 2})), frozenset()]
    write_csv(tmp_path / "out.csv", {"=name": values, "x": np.arange(len(values)) / -7})
    cells = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert not any(text[0] in "=+-@\t0123456789" for text in (*cells.columns, *cells.iloc[:16, 0]))
    sheet = read_sheet(tmp_path / "out.csv")
    found, (codes,) = read_labels(sheet, "=name")
    assert [found[code] for code in codes] == values
    assert np.array_equal(sheet.numbers("x"), np.arange(len(values)) / -7)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = saved(tmp_path, "old")
    with pytest.raises(ValueError, match="shorter"):
        write_csv(path, {"a": [1, 2], "b": [1]})
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1


def test_a_full_temporary_folder_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    path, limits = saved(tmp_path, CLEAN * 1000), resource.getrlimit(resource.RLIMIT_FSIZE)
    read_sheet(path)  # Imports may write.
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(po.PlayoutError, match=r"temporary copy .* TMPDIR"):
            read_sheet(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_json_text_is_not_taken_for_a_date(tmp_path):
    sheet = read_sheet(saved(tmp_path, '{"t": "05-01-2024"}\n{"t": "01-02-2024"}\n', "log.jsonl"))
    assert read_labels(sheet, "t").values == ["01-02-2024", "05-01-2024"]


@pytest.mark.parametrize("blank", ["u2", "", None])
def test_text_identifiers_are_numbered_alike_from_every_source(tmp_path, blank):
    columns = {"id": ["u2", "é", "12", "u10", blank, "U3"], "x": range(6)}
    pl.DataFrame(columns).write_parquet(tmp_path / "log.parquet")
    pl.DataFrame(columns).write_csv(tmp_path / "log.csv")
    for source in columns, pl.DataFrame(columns), tmp_path / "log.parquet", tmp_path / "log.csv":
        if blank:
            assert read_identifiers(read_sheet(source), "id").tolist() == [3, 4, 0, 2, 3, 1]
        else:
            with pytest.raises(po.PlayoutError, match=r"row [456], column 'id'.*missing"):
                read_identifiers(read_sheet(source), "id")


@pytest.mark.parametrize(
    "value", [(1, -2.5e-7), ("a, 1)", 3), ("it's", ('"', 0)), (frozenset({1, 2}), None, True), ((), 10**30)]
)
def test_a_printed_tuple_is_read_back(value):
    assert label(repr(value)) == value


def test_cells_of_one_form_keep_their_own_numbers():
    texts = [f"S(board=array([{n}, 2], shape=(2,)), turn={n + 5}, gear=Gear.LOW)" for n in (0, 1)]
    assert list(map(label, texts)) == [((0, 2), 5, "Gear.LOW"), ((1, 2), 6, "Gear.LOW")]


def test_a_reward_in_an_end_states_own_row_is_refused():
    def table(worth, **more):
        rows = {"state": ["hall", "exit"], "action": ["go"] * 2, "next_state": ["exit"] * 2}
        return po.problem(pd.DataFrame(rows).assign(probability=1, reward=[-3, worth], done=True, **more))

    with pytest.raises(po.PlayoutError, match=r"row 1, column 'reward'.*never be paid"):
        table(100)
    assert po.solve(table(0)).values["hall"] == po.solve(table(-3)).values["hall"] == -3
    assert po.solve(table(100, start=[0.5, 0.5])).value == pytest.approx(48.5)
