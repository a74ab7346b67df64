//! Passwords, and the JWTs that they give.

use jsonwebtoken::{EncodingKey, Header};
use reqwest::Method;
use serde_json::json;

use super::office::{Acts, Office, PASSWORD, credentials, log_in, serve};
use crate::serving::harness::send;
use crate::support::{Desk, Running, id, wait_until};

fn with_ann(settings: &[(&str, &str)]) -> Office {
    let office = Office::at(Desk::new(), settings);
    office.admin.post("users", credentials("ann")).is(201);
    office
}

#[test]
fn a_login_outlives_a_restart_but_not_a_new_password() {
    let office = with_ann(&[]);
    let login = log_in(&office.server, "ann");
    let office = office.restart(|_| ());
    let (ann, guest) = (office.server.client(&login), office.server.client(""));
    let token = ann.post("tokens", json!({})).is(201);
    ann.post("users/ann/password", json!({"password": "new", "current_password": "wrong"})).is(403);
    ann.post("users/ann/password", json!({"password": "new"})).is(403);
    ann.post("users/ann/password", json!({"password": "new", "current_password": PASSWORD})).is(204);
    ann.get("auth/me").is(401);
    guest.post("auth/login", credentials("ann")).is(401);
    office.server.client(token["token"].as_str().unwrap()).get("auth/me").is(200);

    let login = guest.post("auth/login", json!({"username": "ann", "password": "new"})).is(200);
    let ann = office.server.client(login["access_token"].as_str().unwrap());
    ann.get("auth/me").is(200);
    office.desk.write("password", format!("{PASSWORD}\r\n"));
    let mut reset = office.desk.command(["user", "password", "ann", "--password-stdin"]);
    reset.stdin(std::fs::File::open(office.desk.path("password")).unwrap());
    Running::start(reset).finish().exits(0);
    ann.get("auth/me").is(401);
    log_in(&office.server, "ann");
}

#[test]
fn guessing_is_slowed_down_and_others_still_get_in() {
    let office = with_ann(&[]);
    office.admin.post("users", credentials("bob")).is(201);
    let guest = office.server.client("");
    let guess = || guest.post("auth/login", json!({"username": "ann", "password": "guess"}));
    let refusal = std::iter::repeat_with(guess).take(100).find(|reply| reply.status != 401).unwrap();
    assert!(refusal.headers.contains_key("retry-after"));
    refusal.is(429);
    log_in(&office.server, "bob");
}

#[test]
fn a_fleet_that_shares_an_account_can_log_in_at_once() {
    let office = with_ann(&[]);
    super::office::at_once(25, |_| log_in(&office.server, "ann"));
}

#[test]
fn a_burst_of_guesses_does_not_outrun_the_limit() {
    let office = with_ann(&[]);
    let (guest, wrong) = (office.server.client(""), json!({"username": "ann", "password": "guess"}));
    let statuses = super::office::at_once(40, |_| guest.post("auth/login", wrong.clone()).status);
    let checked = statuses.iter().filter(|status| **status == 401).count();
    assert!((10..30).contains(&checked) && statuses.contains(&429), "{statuses:?}");
}

#[test]
fn a_login_expires_as_configured() {
    let office = with_ann(&[("SHADOW_JWT_EXPIRE_HOURS", "0.0003")]);
    let login = office.server.client("").post("auth/login", credentials("ann")).is(200);
    assert_eq!(login["expires_in"], 1);
    let ann = office.server.client(login["access_token"].as_str().unwrap());
    wait_until("the login expires", || ann.get("auth/me").status == 401);
}

#[test]
fn a_setting_that_cannot_work_stops_the_server_from_starting() {
    let desk = Desk::new();
    let settings = [
        ("SHADOW_JWT_EXPIRE_HOURS", "0"),
        ("SHADOW_JWT_EXPIRE_HOURS", "NaN"),
        ("SHADOW_JWT_ALGORITHM", "none"),
        ("SHADOW_MAX_FILE_SIZE_MB", "ten"),
    ];
    for (name, value) in settings {
        let mut command = desk.serve_command("127.0.0.1:0");
        command.env(name, value);
        let mut server = Running::start(command);
        wait_until("it stops or listens", || {
            server.has_ended() || server.stderr_so_far().contains("listening")
        });
        server.kill().exits(2).says(name);
    }
}

#[test]
fn the_placeholder_secret_signs_nothing() {
    const PLACEHOLDER: &str = "CHANGE-ME-insecure-default-secret-key";
    let office = with_ann(&[("SHADOW_JWT_SECRET", PLACEHOLDER)]);
    assert!(office.server.process.stderr_so_far().contains("placeholder"));
    let claims = json!({"sub": id(&office.admin.get("auth/me").is(200)), "exp": i32::MAX as i64 * 2});
    let key = EncodingKey::from_secret(PLACEHOLDER.as_bytes()).unwrap();
    office
        .server
        .client(&jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap())
        .get("users")
        .is(401);
    // The home's own key is in use, as it is with no setting.
    serve(&office.desk, &[]).client(&log_in(&office.server, "ann")).get("auth/me").is(200);
}

#[test]
fn no_password_or_token_is_echoed_logged_or_stored() {
    let office = with_ann(&[]);
    let (guest, login) = (office.server.client(""), log_in(&office.server, "ann"));
    for body in [
        json!({"password": "hunter2"}),
        json!({"username": "ann", "password": ["hunter2"]}),
        json!("hunter2"),
    ] {
        assert!(!guest.post("auth/login", body).is(422).to_string().contains("hunter2"));
    }
    for (name, password) in [("", "x"), ("bob", ""), ("bob", &"x".repeat(2000))] {
        office.admin.post("users", json!({"username": name, "password": password})).is(422);
    }
    // An account with no password opens to none.
    guest.post("auth/login", json!({"username": "boss", "password": ""})).is(401);
    office.admin.call(Method::PATCH, "users/ann", json!({"is_active": false})).is(200);
    guest.post("auth/login", credentials("ann")).is(401);

    let events = office.desk.sql("SELECT data || coalesce(content, '') FROM events").concat();
    let kept = events + &office.server.process.stderr_so_far();
    assert!(kept.contains("$argon2"));
    assert!([PASSWORD, &login, &office.admin_token].iter().all(|secret| !kept.contains(secret)));
}

#[test]
fn no_other_site_is_let_in() {
    let office = with_ann(&[]);
    for method in [Method::OPTIONS, Method::GET] {
        let request = office.admin.request(method, "tasks").header("Origin", "https://elsewhere.example");
        assert!(!send(request).unwrap().headers.contains_key("access-control-allow-origin"));
    }
}
