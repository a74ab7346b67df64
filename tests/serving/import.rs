//! `engine import shadow`.

mod sample;
mod small;

use std::path::Path;

use serde_json::{Value, json};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{AssertSqlSafe, Connection, Row};

use super::harness::{Client, RUNTIME, Server};
use crate::support::{Desk, list};

const DATABASE: &str = "old/shadow_tasks.db";

fn connect(path: &Path) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
    RUNTIME.block_on(SqliteConnection::connect_with(&options)).unwrap()
}

/// The first column of each row, which must be text.
fn execute(connection: &mut SqliteConnection, statements: &str) -> Vec<String> {
    let rows = RUNTIME.block_on(sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(connection)).unwrap();
    rows.iter().map(|row| row.get(0)).collect()
}

/// Runs statements on the desk's old database.
fn old_sql(desk: &Desk, statements: &str) -> Vec<String> {
    let mut connection = connect(&desk.path(DATABASE));
    let rows = execute(&mut connection, statements);
    RUNTIME.block_on(connection.close()).unwrap();
    rows
}

#[track_caller]
fn import(desk: &Desk, code: i32) -> Value {
    desk.json(["import", "shadow", DATABASE], code)
}

fn count(added: usize, already_here: usize, left_out: usize) -> Value {
    json!({"added": added, "already_here": already_here, "left_out": left_out})
}

#[track_caller]
fn assert_notes(report: &Value, subject: &str, words: &str) {
    let has = |note: &Value, field: &str, part| note[field].as_str().unwrap().contains(part);
    let notes = list(report["notes"].clone());
    assert!(
        notes.iter().any(|note| has(note, "subject", subject) && has(note, "message", words)),
        "{report:#}"
    );
}

fn event_count(desk: &Desk) -> usize {
    desk.sql("SELECT count(*) || '' FROM events")[0].parse().unwrap()
}

/// A client, and the user as the login describes them.
#[track_caller]
fn log_in(server: &Server, name: &str, password: &str) -> (Client, Value) {
    let reply = server.client("").post("auth/login", json!({"username": name, "password": password})).is(200);
    (server.client(reply["access_token"].as_str().unwrap()), reply["contractor"].clone())
}

#[track_caller]
fn submit(client: &Client, task: &str, text: &str) {
    let receipt = client.post(&format!("tasks/{task}/submit"), json!({"deliverable_text": text})).is(200);
    assert_eq!(receipt["status"], "resumed");
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}
