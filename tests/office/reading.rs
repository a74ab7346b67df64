//! Sheets and CSV files as people save them.

use serde_json::json;

use super::{SHEET, relations, sheet, workbook};
use crate::support::Desk;

#[test]
fn every_kind_of_cell_is_read_and_doubts_are_named() {
    let cells = r#"<c t="s"><v>0</v></c><c t="b"><v>1</v></c><c t="e"><v>#DIV/0!</v></c><c><f>1+1</f><v/></c>
        <c t="str"><f>""</f><v></v></c><c s="1"><v>45322</v></c><c><v>110101199003071234</v></c><c t="d"><v>2024-01-31</v></c>"#;
    let links = [("worksheet", "/xl/worksheets/sheet1.xml"), ("sharedStrings", "s.xml"), ("styles", "y.xml")];
    let desk = Desk::new();
    let parts = [
        (SHEET, &*sheet(&format!("<sheetData><row>{cells}</row></sheetData>"))),
        ("xl/_rels/workbook.xml.rels", &relations(&links)),
        (
            "xl/s.xml",
            "\u{feff}<sst><si><r><t>東_x000D_</t></r><r><t>京_x005F_x0041_</t></r><rPh><t>トウ</t></rPh></si></sst>",
        ),
        ("xl/y.xml", r#"<styleSheet><cellXfs><xf/><xf numFmtId="31"/></cellXfs></styleSheet>"#),
    ];
    desk.write("book.xlsx", workbook(&parts));
    let read = desk.office("read", json!({"path": "book.xlsx"}));
    let row = json!([
        "東\r京_x0041_",
        true,
        "#DIV/0!",
        "=1+1",
        "",
        "2024-01-31",
        "110101199003071234",
        "2024-01-31"
    ]);
    assert_eq!(read["rows"], json!([row]));
    let starts: Vec<_> =
        read["warnings"].as_array().unwrap().iter().map(|it| &it.as_str().unwrap()[..12]).collect();
    assert_eq!(starts, ["D1: a formul", "C1: an error", "G1: a number"]);
    assert_eq!(read["path"], desk.path("book.xlsx").canonicalize().unwrap().to_str().unwrap());
}

#[test]
fn rows_keep_their_places_and_records_skip_the_title() {
    let desk = Desk::new();
    let cells =
        json!({"B2": "Sales", "B4": "name", "C4": "sum", "B5": "Ann", "C5": "007", "B7": "Bo", "C7": 2.5});
    desk.office("write", json!({"path": "book.xlsx", "cells": cells}));
    let read = desk.office("read", json!({"path": "book.xlsx", "max_rows": "5"}));
    let rows =
        json!([["", "", ""], ["", "Sales", ""], ["", "", ""], ["", "name", "sum"], ["", "Ann", "007"]]);
    assert_eq!((&read["rows"], &read["truncated"]), (&rows, &json!(true)));

    let read = desk.office("read", json!({"path": "book.xlsx", "records": "True"}));
    assert_eq!(read["records"], json!([{"name": "Ann", "sum": "007"}, {"name": "Bo", "sum": 2.5}]));
    assert_eq!((&read["header_row"], &read["truncated"]), (&json!(4), &json!(false)));
    assert_eq!(
        desk.office("read", json!({"path": "book.xlsx", "records": true, "max_rows": 1}))["truncated"],
        true
    );
    desk.office_refuses(
        "read",
        json!({"path": "book.xlsx", "sheet": "Nope"}),
        "no sheet `Nope`, only `Sheet`",
    );
}

#[test]
fn a_range_keeps_its_empty_cells_as_far_as_the_sheet_goes() {
    let desk = Desk::new();
    desk.office("write", json!({"path": "book.xlsx", "cells": {"A1": 1, "C3": 2}}));
    let rows = |range| desk.office("read", json!({"path": "book.xlsx", "range": range}))["rows"].take();
    assert_eq!(rows("A1:B2"), json!([[1, ""], ["", ""]]));
    assert_eq!(rows("B3:Z9"), json!([["", 2]]));
    assert_eq!(rows("B2"), json!([[""]]));
}

#[test]
fn what_would_spoil_a_sum_over_records_is_named() {
    let desk = Desk::new();
    let rows = json!([["who", "sum", "id"], ["Ann", "12.5", "007"], ["合 计：", 12.5]]);
    desk.office("append", json!({"path": "book.xlsx", "rows": rows}));
    let warnings = json!([
        "B2: a number that the sheet has as text, given as text",
        "A3: looks like a row of totals, and is given as a record"
    ]);
    assert_eq!(desk.office("read", json!({"path": "book.xlsx", "records": true}))["warnings"], warnings);
}

#[test]
fn an_amount_as_people_write_it_is_named_and_a_version_or_a_phone_number_is_not() {
    let desk = Desk::new();
    let texts = ["1,234.5", "-1.234,50", "1\u{a0}234,5", "0,5", "1.2.3", "555 123 456", "01,5", "10.0.0.100"];
    let rows: Vec<_> = texts.iter().map(|text| json!({"who": "Ann", "what": text})).collect();
    desk.office("append", json!({"path": "book.xlsx", "rows": rows}));
    assert_eq!(
        desk.office("read", json!({"path": "book.xlsx", "records": true}))["warnings"],
        json!(["B2, B3, B4, B5: a number that the sheet has as text, given as text"])
    );
}

#[test]
fn a_row_of_units_is_named() {
    let desk = Desk::new();
    let rows =
        json!([["part", "mass", "id"], ["", "kg"], ["bolt", 2, 100], ["nut", 1.5, 101], ["pin", 1, "007"]]);
    desk.office("append", json!({"path": "parts.xlsx", "rows": rows}));
    desk.write("parts.csv", "part,mass,id\n,kg,\nbolt,2,100\nnut,1.5,101\npin,1,007\n");
    for path in ["parts.xlsx", "parts.csv"] {
        assert_eq!(
            desk.office("read", json!({"path": path, "records": true}))["warnings"],
            json!(["B2: text in a column of numbers, such as a unit or a remark"]),
            "{path}"
        );
    }
}

#[test]
fn a_header_that_is_in_doubt_must_be_named() {
    let desk = Desk::new();
    for top in ["Report,Ann", "Report\nPrinted,2024-01-31,3", "制表人：张三,日期：今天,单位：元"]
    {
        desk.write("a.csv", format!("{top}\nname,sum,note\nAnn,1,x\n"));
        desk.office_refuses("read", json!({"path": "a.csv", "records": true}), "set `header_row`");
        let read = desk.office("read", json!({"path": "a.csv", "header_row": top.lines().count() + 1}));
        assert_eq!(read["records"], json!([{"name": "Ann", "sum": "1", "note": "x"}]));
    }
    desk.write("a.csv", "a,b,a\n1,2,3\n");
    desk.office_refuses("read", json!({"path": "a.csv", "records": true}), "`a` twice, in columns A and C");
}

#[test]
fn csv_reads_the_same_in_gbk_and_utf_16_and_with_semicolons() {
    let text = "销售表\r\n\r\n姓名;金额;日期\r\n\"张\n三\";1,5;01/02/2024\r\n李四;007;2024年1月2日\r\n";
    let utf_16: Vec<u8> =
        format!("\u{feff}{}", text.replace(';', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rows = json!([
        ["销售表", "", ""],
        ["", "", ""],
        ["姓名", "金额", "日期"],
        ["张\n三", "1,5", "01/02/2024"],
        ["李四", "007", "2024年1月2日"]
    ]);
    let desk = Desk::new();
    for bytes in [text.as_bytes(), &encoding_rs::GBK.encode(text).0, &utf_16] {
        desk.write("a.csv", bytes);
        assert_eq!(desk.rows("a.csv"), rows);
    }
}

#[test]
fn a_file_is_read_as_what_it_is_and_not_as_its_name_says() {
    let desk = Desk::with_sheet("<sheetData><row><c><v>1</v></c></row></sheetData>");
    let bytes = std::fs::read(desk.path("book.xlsx")).unwrap();
    desk.write("book.csv", &bytes);
    assert_eq!(desk.rows("book.csv"), json!([[1]]));
    desk.write("export.xls", "a\tb\n1\t2\n");
    let read = desk.office("read", json!({"path": "export.xls"}));
    assert_eq!(read["rows"], json!([["a", "b"], ["1", "2"]]));
    assert!(read["warnings"][0].as_str().unwrap().contains("read as CSV"));

    let unreadable: [(&[u8], _); 4] = [
        (b"<html><table><tr><td>1,2", "a web page"),
        (b"Access denied", "no such file, or is damaged"),
        (b"", "no such file, or is damaged"),
        (&bytes[..bytes.len() / 2], "damaged or cut short"),
    ];
    for (content, words) in unreadable {
        desk.write("bad.xlsx", content);
        desk.office_refuses("read", json!({"path": "bad.xlsx"}), words);
    }
}
