//! A server that goes away, and replies that never arrive.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::Signal;

use super::{ONE_TASK, Site, WAITS};
use crate::support::{step, wait_until};

#[test]
fn a_result_is_kept_until_the_server_is_back() {
    let mut site = Site::new(ONE_TASK);
    let run = site.start();
    let mut worker = site.worker(&["--once", "--lease", "1h"], WAITS);
    site.desk.wait_for_lines("log", 1);
    site.server.process.signal(Signal::KILL);
    wait_until("the server is gone", || site.server.process.has_ended());
    site.desk.write("go", "");
    worker.wait_until_it_says("no answer from the server");

    site.server = site.server.restart(&site.desk);
    worker.finish().exits(0).says("the server answers again");
    assert_eq!(step(&site.ends(&run, "succeeded"), "job")["output"]["text"], "finished");
    assert_eq!((site.count(&run, "task.claimed"), site.desk.lines("log").len()), (1, 1));
}

#[test]
fn an_outage_longer_than_the_lease_costs_no_claim() {
    let mut site = Site::new(ONE_TASK);
    let run = site.start();
    let mut worker = site.worker(&["--once", "--lease", "4s"], WAITS);
    site.desk.wait_for_lines("log", 1);
    site.server.process.signal(Signal::KILL);
    worker.wait_until_it_says("no answer from the server");
    // The outage itself: the lease has run out by the end of it.
    thread::sleep(std::time::Duration::from_secs(4));

    site.server = site.server.restart(&site.desk);
    worker.wait_until_it_says("the server answers again");
    site.desk.write("go", "");
    worker.finish().exits(0);
    assert_eq!(site.count(&run, "task.released"), 0);
}

#[test]
fn a_worker_recognises_its_own_result_when_the_reply_was_lost() {
    let site = Site::new(ONE_TASK);
    let cases =
        [("/approve", "echo done", 0, ": submitted"), ("/fail", "exit 3", 1, ": failed: exit code 3")];
    for (route, script, code, verdict) in cases {
        let run = site.start();
        let relay = relay_that_loses_replies(&site.server.url, route);
        let worker = site.worker(&["--once", "--server", &relay], script);
        worker.finish().exits(code).says("no answer from the server").says(verdict);
        assert_eq!(site.count(&run, "task.submitted") + site.count(&run, "task.failed"), 1);
    }
}

/// Its address. It hangs up in place of the first reply to `route`.
fn relay_that_loses_replies(server: &str, route: &'static str) -> String {
    let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    let has_lost_one = Arc::new(AtomicBool::new(false));
    thread::spawn(move || {
        for worker in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&server) else { return };
            let is_asked = Arc::new(AtomicBool::new(false));
            let (asked, has_lost_one) = (is_asked.clone(), has_lost_one.clone());
            pass_on(&worker, &server, move |bytes| {
                asked.fetch_or(String::from_utf8_lossy(bytes).contains(route), Ordering::SeqCst);
                true
            });
            pass_on(&server, &worker, move |_| {
                !is_asked.load(Ordering::SeqCst) || has_lost_one.swap(true, Ordering::SeqCst)
            });
        }
    });
    url
}

fn pass_on(from: &TcpStream, to: &TcpStream, may_pass: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to, mut bytes) = (from.try_clone().unwrap(), to.try_clone().unwrap(), [0; 8192]);
    thread::spawn(move || {
        while let Ok(count @ 1..) = from.read(&mut bytes)
            && may_pass(&bytes[..count])
            && to.write_all(&bytes[..count]).is_ok()
        {}
        _ = to.shutdown(Shutdown::Both);
    });
}
