"""Text files as their publishers write them."""

import pytest

from fastmc import InputError, read_ratings
from fastmc.io.readers import input_file
from fastmc.io.readers.by_id import read_titles
from tests.helpers import triples

ROWS = "1,7,4\n1,8,2\n2,7,5\n"
SWAPPED = "7,1,4\n8,1,2\n7,2,5\n"
EXPECTED = [(1, 7, 4), (1, 8, 2), (2, 7, 5)]

COMMENTED = {
    "above": "% a graph\n% 3,2,2\n%\n#no space\n" + ROWS,
    "a long licence": "# Some, rights\n" * 300 + ROWS,
    "between and below": "1,7,4\n# left,out,here\n% 9,9,1\n1,8,2\n#short\n2,7,5\n# the end\n",
    "a sentence about roles": "# movie,ratings,data\n" + ROWS,
    "a sort order": "# sort order: item,user,rating\n" + ROWS,
    "a sentence about sorting": "# sorted by item, user, rating\n" + ROWS,
    "a header behind a label": "# column order: item,user,rating\n" + SWAPPED,
    "a header": "# movie_id,user_id,rating\n" + SWAPPED,
    "a header with one id": "# movie,who,rating\n" + SWAPPED,
    "a header without a space": "#item,user,rating\n" + SWAPPED,
    "a header among comments": "% Made by hand\n% Columns: item user rating\n% ---\n" + SWAPPED,
    "a comment above the header": "# item,user,rating\nuser,item,rating\n" + ROWS,
    "a comment below the header": "item,user,rating\n# id,id,stars\n" + SWAPPED,
    "typed names": "item_id:token,user_id:token,rating:float\n" + SWAPPED,
}


@pytest.mark.parametrize("separator", [",", " ", "  ", "\t", "::"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("kind", COMMENTED)
def test_comments_are_no_ratings(saved, kind, separator, ending):
    assert triples(read_ratings(saved(COMMENTED[kind].replace(",", separator).replace("\n", ending)))) == EXPECTED


@pytest.mark.parametrize("header", ["", "user,item,rating\n"])
@pytest.mark.parametrize("user", ["#tag", "%off", "# 1 fan", "#12", "#", "##"])
def test_an_id_may_begin_as_a_comment_does(saved, header, user):
    ratings = read_ratings(saved(f"{header}{user},7,4\nann,7,1\n{user},8,2\n"))
    assert triples(ratings) == [(user, 7, 4), (user, 8, 2), ("ann", 7, 1)]


@pytest.mark.parametrize(
    ("comment", "separator", "items"),
    [
        ("asked in Oslo, Bern, Riga", ",", [0, 1, 2]),
        ("Towns: Oslo, Bern, Riga", ",", [0, 1, 2]),
        ("our first survey", ",", [0, 1, 2]),
        ("asked in Oslo", " ", [0, 1, 2]),
        ("Bern, Oslo, Riga", ",", ["Bern", "Oslo", "Riga"]),
        ("Bern,Oslo: East,Riga", ",", ["Bern", "Oslo: East", "Riga"]),
        ("Bay of Kiel,Oslo,Riga", ",", ["Bay of Kiel", "Oslo", "Riga"]),
    ],
)
def test_a_sentence_names_no_items(saved, comment, separator, items):
    ratings = read_ratings(saved(f"# {comment}\n" + "4,1,4\n2,2,5\n".replace(",", separator)), layout="wide")
    assert triples(ratings)[:3] == [(0, item, rating) for item, rating in zip(items, [4, 1, 4], strict=True)]


@pytest.mark.parametrize("user", ["#tag", "%off"])
def test_the_only_marked_id_may_come_first(saved, user):
    assert triples(read_ratings(saved(f"{user},jam,5\nann,tea,1\nbo,tea,4\n")))[0] == (user, "jam", 5)


def test_comments_count_among_the_lines(saved, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK_BYTES", 32)
    with pytest.raises(InputError, match='line 301: the rating "five"'):
        read_ratings(saved("1,tea,4\n# a, b, c\n#d\n" * 100 + "#tag,tea,five\n"))


def test_a_header_in_a_comment_of_other_tables(saved):
    assert triples(read_ratings(saved("# tea jam\n1 2\n2 1\n"), layout="wide"))[:2] == [(0, "jam", 2), (0, "tea", 1)]
    assert read_titles(saved("# title,item_id\nTea,7\nJam,8\n")).to_dict() == {7: "Tea", 8: "Jam"}


@pytest.mark.parametrize("word", ["liked", "correct", "agree", "Y"])
@pytest.mark.parametrize(("like", "dislike"), [("1", "0"), ("true", "false")])
def test_a_word_for_a_rating_may_name_its_column(saved, word, like, dislike):
    ratings = read_ratings(saved(f"who,what,{word}\nann,tea,{like}\nann,jam,{dislike}\nbo,jam,{like}\n"))
    assert triples(ratings) == [("ann", "jam", 0), ("ann", "tea", 1), ("bo", "jam", 1)]


@pytest.mark.parametrize(
    ("first", "n_ratings"),
    [("cy,t3,wrong", 3), ("ann,t3,correct", 3), ("pupil,task,correct", 2), ("user,item,wrong", 2)],
)
def test_the_ids_tell_a_header_where_its_word_is_also_a_rating(saved, first, n_ratings):
    assert len(read_ratings(saved(f"{first}\nann,t1,correct\nbo,t2,wrong\n"))) == n_ratings


def test_blocks_by_item_are_refused_with_any_options(saved):
    for options in {}, {"user": 0, "item": 2, "rating": 1}:
        with pytest.raises(InputError, match="laid out in blocks"):
            read_ratings(saved("3:\n11,4,2005-01-03\n12,2,2005-02-04\n4:\n11,1,2005-02-04\n"), **options)


def test_qualtrics(saved):
    path = saved(
        "StartDate,Status,Finished,ResponseId,Q1,Q2\n"
        'Start Date,Type,Finished,Response ID,"Tea,\nhot?",Jam?\n'
        + ",".join(['"{""ImportId"":""x""}"'] * 6)
        + "\n2024-01-01,0,1,R_a,1,5\n2024-01-02,0,1,R_b,2,\n"
    )
    for skip_rows in 0, 1:
        with pytest.raises(InputError, match="skip_rows=2"):
            read_ratings(path, layout="wide", skip_rows=skip_rows)
    assert triples(read_ratings(path, layout="wide", skip_rows=2)) == [
        ("R_a", "Q1", 1),
        ("R_a", "Q2", 5),
        ("R_b", "Q1", 2),
    ]


@pytest.mark.parametrize("name", ["Judge", "Player", "Time", "Name"])
@pytest.mark.parametrize("header", ["{},Product,Value", "Product,{},Value"])
def test_an_item_may_be_named_like_a_role(saved, name, header):
    ratings = read_ratings(saved(header.format(name) + "\n1,2,3\n1,2,5\n4,5,1\n"), layout="wide")
    assert len(ratings) == 9
    assert set(ratings.items.ids) == {name, "Product", "Value"}


def test_a_judge_may_still_be_the_user(saved):
    ratings = read_ratings(saved("tea,Judge,jam,\n1,101,3,x\n2,102,5,\n"), layout="wide")
    assert ratings.users.ids.tolist() == [101, 102]
    assert "left out column 3" in ratings.summary()


def test_a_last_user_called_sum_differs_from_a_sum(saved):
    table = "name,tea,jam\nann,1,2\nbo,2,1\ncy,1,5\n"
    for row in "Sum,2,4", "Mean,5,1", "Count,2,":
        assert len(read_ratings(saved(f"{table}{row}\n"), layout="wide").users) == 4
    for row in "Sum,4,8", "Total,4,", "Mean,1.3,2.7", "Count,3,3":
        with pytest.raises(InputError, match="sums up the table"):
            read_ratings(saved(f"{table}{row}\n"), layout="wide")


@pytest.mark.parametrize("field", ["real", "integer"])
def test_exponents_in_matrix_market(saved, field):
    head = f"%%MatrixMarket matrix coordinate {field} general\n% made by Dr. D\n2 2 3\n"
    path = saved(head + "1 1 0.5D+01\n1 2 1e1\n2 1 70d-1\n", "a.mtx")
    assert triples(read_ratings(path)) == [(1, 1, 5), (1, 2, 10), (2, 1, 7)]
    for entry in "1/2", "3x", "0x10":
        with pytest.raises(InputError, match="not a number"):
            read_ratings(saved(head + f"1 1 1\n1 2 {entry}\n2 1 7\n", "a.mtx"))
