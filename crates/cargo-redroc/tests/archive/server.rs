//! Serves a folder over HTTP on loopback, records the requests, and misbehaves when a test asks it to.
//!
//! It also answers as a proxy does, from the same folder whatever the host.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// What goes wrong with one response.
#[derive(Clone, Copy)]
pub enum Fault {
    /// The connection closes after this many bytes of the body.
    CutAfter(usize),
    /// The server goes silent after this many bytes, until the client gives up.
    StallAfter(usize),
    /// The whole file is sent, though only its end was asked for.
    IgnoreRange,
    Status(u16),
}

#[derive(Clone)]
pub struct Request {
    /// A path, or a whole URL if the client takes this server for a proxy.
    pub target: String,
    pub offset: usize,
    pub authorization: Option<String>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    /// Each fault strikes once, at the next request whose target has that text.
    faults: Vec<(&'static str, Fault)>,
}

pub struct Server {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn new(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let folder = folder.clone();
                let state = state.clone();
                std::thread::spawn(move || respond(stream, &folder, &state));
            }
        });
        server
    }

    pub fn inject(&self, target: &'static str, faults: &[Fault]) {
        self.state.lock().unwrap().faults.extend(faults.iter().map(|&fault| (target, fault)));
    }

    /// The requests since the last call whose targets have this text.
    pub fn take_requests(&self, target: &str) -> Vec<Request> {
        let requests = std::mem::take(&mut self.state.lock().unwrap().requests);
        requests.into_iter().filter(|request| request.target.contains(target)).collect()
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let mut pairs = head.iter().filter_map(|line| line.split_once(": "));
        pairs.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    };
    Some(Request {
        target: percent_encoding::percent_decode_str(head.first()?.split(' ').nth(1)?).decode_utf8_lossy().into(),
        offset: header("Range").map_or(0, |range| range.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap()),
        authorization: header("Authorization").map(str::to_owned),
    })
}

fn respond(mut stream: TcpStream, folder: &Path, state: &Mutex<State>) -> io::Result<()> {
    let Some(request) = read_request(&stream) else { return Ok(()) };
    let fault = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        let place = state.faults.iter().position(|(target, _)| request.target.contains(target));
        place.map(|place| state.faults.remove(place).1)
    };

    let (_, path) = request.target.trim_start_matches("http://").split_once('/').unwrap();
    let file = fs::read(folder.join(path));
    let bytes = file.as_deref().unwrap_or_default();
    let offset = if matches!(fault, Some(Fault::IgnoreRange)) { 0 } else { request.offset };
    let (status, body) = match fault {
        Some(Fault::Status(status)) => (status, &[][..]),
        _ if file.is_err() => (404, &[][..]),
        _ if offset >= bytes.len() => (416, &[][..]),
        _ => (if offset > 0 { 206 } else { 200 }, &bytes[offset..]),
    };
    let mut head = format!("HTTP/1.1 {status} Test\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    if status == 206 {
        head += &format!("Content-Range: bytes {offset}-{}/{}\r\n", bytes.len() - 1, bytes.len());
    }
    stream.write_all((head + "\r\n").as_bytes())?;
    match fault {
        Some(Fault::CutAfter(len)) => stream.write_all(&body[..len]),
        Some(Fault::StallAfter(len)) => {
            stream.write_all(&body[..len])?;
            io::copy(&mut stream, &mut io::sink()).map(drop)
        }
        _ => stream.write_all(body),
    }
}
