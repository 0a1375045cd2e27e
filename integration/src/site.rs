//! A collector with its web page, and the least of HTTP that it takes to ask it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::{Background, Sandbox, wait_until};

pub struct Site {
    /// `HOST:PORT`.
    pub address: String,
    pub token: String,
    _collector: Background,
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Site {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::of(sandbox, &mut sandbox.collector("serve --http 127.0.0.1:0"))
    }

    /// Its log goes to `serve.log`.
    pub fn of(sandbox: &Sandbox, serve: &mut Command) -> Self {
        let log = sandbox.path("serve.log");
        let _collector = Background::start(serve.stderr(File::create(&log).unwrap()));
        let address = || {
            let log = fs::read_to_string(&log).unwrap();
            Some(log.split_once("web page is at ")?.1.split('/').nth(2)?.to_owned())
                .filter(|_| log.ends_with('\n'))
        };
        wait_until("the page is announced", || address().is_some());
        let token = fs::read_to_string(sandbox.data().join("http.token")).unwrap().trim().into();
        Self { address: address().unwrap(), token, _collector }
    }

    /// With these header lines and no others.
    pub fn request(&self, path: &str, headers: &[&str]) -> Reply {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Reply { status, head: head.into(), body: body.into() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request(path, &["Host: localhost", &format!("Authorization: Bearer {}", self.token)])
    }

    /// The answer to a question such as `kernels?by=config`.
    #[track_caller]
    pub fn ask(&self, question: &str) -> Value {
        let reply = self.get(&format!("/api/v1/{question}"));
        assert_eq!(reply.status, 200, "{question}: {}", reply.body);
        serde_json::from_str(&reply.body).unwrap()
    }
}
