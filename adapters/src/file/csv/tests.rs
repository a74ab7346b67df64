use serde_json::json;

use super::*;

fn rows(text: &str) -> Result<Value, String> {
    read(text, None, None, 10_000)
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean =
        json!([{"name": "Ann", "sum": "1,5", "note": "a\n\"b\""}, {"name": "Bo", "sum": "007", "note": ""}]);
    let saved = [
        "name,sum,note\nAnn,\"1,5\",\"a\n\"\"b\"\"\"\nBo,007,",
        "name,sum,note\r\nAnn,\"1,5\",\"a\r\n\"\"b\"\"\"\r\nBo,007,\r\n\x1a",
        "name;sum;note\rAnn;1,5;\"a\r\"\"b\"\"\"\rBo;007;\r",
        "name\tsum\tnote\nAnn\t1,5\t\"a\n\"\"b\"\"\"\nBo\t007\n",
        "sep=:\nname:sum:note\nAnn:1,5:\"a\n\"\"b\"\"\"\nBo:007:\n",
        "\n,,\nname,sum,note\n\nAnn,\"1,5\",\"a\n\"\"b\"\"\"\n,,\n  \nBo,007,\n,,\n",
        "Sales\nMarch 2030\n\nname,sum,note\nAnn,\"1,5\",\"a\n\"\"b\"\"\"\nBo,007,\n",
        "Sales, March;;\n;;\nname;sum;note\nAnn;1,5;\"a\n\"\"b\"\"\"\nBo;007;\n",
        ",name,sum,note,,\n,Ann,\"1,5\",\"a\n\"\"b\"\"\",,\n,Bo,007,,,\n",
        " name , \" sum \" ,note\u{a0}\nAnn , \"1,5\", \"a\n\"\"b\"\"\"\n Bo, 007, \n",
    ];
    for text in saved {
        assert_eq!(rows(text).as_ref(), Ok(&clean), "{text:?}");
    }
}

#[test]
fn small_and_odd_tables_are_read_as_they_are() {
    assert_eq!(rows(""), Ok(json!([])));
    assert_eq!(rows("a,b\n"), Ok(json!([])));
    assert_eq!(rows("to\na;b\nc\n"), Ok(json!([{"to": "a;b"}, {"to": "c"}])));
    assert_eq!(rows("a,b\n\"Big\" Joe,5\" nail\n"), Ok(json!([{"a": "\"Big\" Joe", "b": "5\" nail"}])));
    assert_eq!(rows(",a,b\n0,x,y\n"), Ok(json!([{"column_1": "0", "a": "x", "b": "y"}])));
}

#[test]
fn what_could_mean_two_things_is_refused_by_line_and_cause() {
    let refusals = [
        ("a,b\n1,\"two\nlines\"\n1,2,3\n", "line 4 has a value in column 3, which the header on line 1"),
        ("a,b,c\n1,2,3\nExported today\n", "line 3 has one cell, but the header has 3"),
        ("a,b,a\n1,2,3\n", "the header on line 1 has `a` twice, in columns 1 and 3"),
        ("a,b\n1,2\n3,\"open\n5,6\n", "line 3 opens a quote that is not closed"),
        ("a,b\n1,\"open\n3,\"shut\"\n", "line 2 opens a quote that is not closed"),
        ("a;b\n\"open;2\n", "line 2 opens a quote that is not closed"),
        ("name;sum, EUR\nAnn;1,5\n", "both ',' and ';' could be the delimiter; set `delimiter`"),
        ("price\n1,5\n2,5\n", "line 2 could be the header below a title"),
    ];
    for (text, start) in refusals {
        let message = rows(text).unwrap_err();
        assert!(message.starts_with(start), "{text:?}: {message}");
    }
}

#[test]
fn the_parameters_settle_it() {
    let table = read("name;sum, EUR\nAnn;1,5\n", Some(b';'), None, 100);
    assert_eq!(table, Ok(json!([{"name": "Ann", "sum, EUR": "1,5"}])));
    let table = read("\"Report,by,Ann\n\n2029,,2030\n1,2,3\n", None, Some(3), 100);
    assert_eq!(table, Ok(json!([{"2029": "1", "column_2": "2", "2030": "3"}])));
    assert_eq!(
        read("a\n\nb\n", None, Some(2), 100).unwrap_err(),
        "`header_row` is 2, but that line is empty"
    );
}

#[test]
fn rows_that_grow_past_the_limit_are_refused() {
    let text = format!("{}\n{}", "header".repeat(100), "1\n".repeat(100));
    assert!(rows(&text).unwrap_err().contains("limits.output_bytes"));
}

#[test]
fn no_text_makes_the_reader_panic_or_give_uneven_rows() {
    let pieces = ["a", "b", "1", "中", " ", ",", ";", "\"", "\n", "\r", "sep="];
    for mut number in 0..pieces.len().pow(5) {
        let mut text = String::new();
        for _ in 0..5 {
            text.push_str(pieces[number % pieces.len()]);
            number /= pieces.len();
        }
        if let Ok(Value::Array(rows)) = rows(&text) {
            let width = |row: &Value| row.as_object().unwrap().len();
            assert!(rows.iter().all(|row| width(row) == width(&rows[0])), "{text:?}");
        }
    }
}

#[test]
fn maps_get_a_header_and_read_back() {
    let written = write(&json!([{"a": "x,\"y\"", "b": 1.5}, {"c": [1], "a": " padded", "b": null}])).unwrap();
    assert_eq!(written, "a,b,c\r\n\"x,\"\"y\"\"\",1.5,\r\n\" padded\",,[1]\r\n");
    let read_back = json!([{"a": "x,\"y\"", "b": "1.5", "c": ""}, {"a": " padded", "b": "", "c": "[1]"}]);
    assert_eq!(rows(&written), Ok(read_back));
}

#[test]
fn no_text_cell_becomes_a_formula() {
    let written =
        write(&json!([["=1+1", "@SUM(A1)", "-2+3", "+cmd", "\t=1", "a;=1"], [-5, "-5", "+1.5e3", "-"]]));
    assert_eq!(written.unwrap(), "'=1+1,'@SUM(A1),'-2+3,'+cmd,\"'\t=1\",\"a;=1\"\r\n-5,-5,+1.5e3,-\r\n");
}

#[test]
fn only_text_beyond_ascii_gets_a_byte_order_mark() {
    assert_eq!(write(&json!([{"姓名": "张三"}])).unwrap(), "\u{feff}姓名\r\n张三\r\n");
    assert_eq!(write(&json!([])).unwrap(), "");
}

#[test]
fn content_of_another_shape_is_refused() {
    assert!(write(&json!("a,b")).unwrap_err().contains("a list of maps or a list of lists"));
    assert!(write(&json!([{"a": 1}, [1]])).unwrap_err().ends_with("item 2 does not fit"));
}
