import pytest

from mroi_jax import MroiError
from mroi_jax.positions.tables import read_table

SPELLINGS = {"name": ["image", "file name"], "x": [], "y": []}


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / "t.csv", SPELLINGS)


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\na b.jpg,1.5,-2000\nc.jpg,,3\n",
        "\ufeffImage;X (m);Y [m]\r\na b.jpg;1,5;-2.000,0\r\nc.jpg;n/a;3\r\n",
        "Image x and y,,\n\nFile_Name, x, y,\n,,\na b.jpg, 1.5, -2e3,\nc.jpg,,3",
        'sep=,\nname,x,y\n"a b.jpg","1,5","-2,000.0"\nc.jpg,,3\n',
        "y\tnote\tname\tx\r-2000\tone, two\ta b.jpg\t1,50\r3\t\tc.jpg\r",
        '# name x y\n  "a b.jpg"   1.5 -2000 \n# a comment\nc.jpg nan\t3\n',
    ],
)
def test_every_spelling_gives_the_clean_result(tmp_path, text):
    table = read(tmp_path, text)
    assert table.texts("name") == ["a b.jpg", "c.jpg"]
    assert (table.numbers("x"), table.numbers("y")) == ([1.5, None], [-2000, 3])


@pytest.mark.parametrize("text", ["1.5,2\n3,4\n", "1,5;2;\n3;4;\n", "# poses\n1.5  2\n3 4\n"])
def test_without_a_header_every_row_is_data(tmp_path, text):
    table = read(tmp_path, text)
    assert (table.columns, table.width, table.numbers(0)) == ({}, 2, [1.5, 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x\na,1,5\n", "line 2: 3 cells"),
        ('name,x\n\na,"1,234"\n', "line 3: the comma in 1,234"),
        ("name;x\na;1.5\nb;1,5\n", "line 3: '1,5' is not a number"),
        ("name,x\na,1e999\n", "not a number"),
        ("name,x\na,.\n", "not a number"),
        ("name,image,x\na,b,1\n", "line 1: two columns may be the name"),
        ("name x (m) y (m)\na 1 2\n", "line 2: fewer cells"),
        ("name,x\n", "no rows"),
        ("", "no rows"),
        (b"name,x\ncaf\xe9,1\n", "line 2: not UTF-8"),
    ],
)
def test_errors_name_the_line(tmp_path, text, message):
    with pytest.raises(MroiError, match=message):
        read(tmp_path, text).numbers("x")


@pytest.mark.parametrize("row", ["1,125;1.250", "1,5;1.250", "6.958.000;500.123", "1.5;1,250"])
def test_a_mark_that_another_column_speaks_against_is_ambiguous(row, tmp_path):
    (path := tmp_path / "table.csv").write_text(f"x;y\n{row}\n")
    with pytest.raises(MroiError, match=r"line 2: .* may mark decimals or thousands"):
        read_table(path, {"x": [], "y": []}).numbers("y")
