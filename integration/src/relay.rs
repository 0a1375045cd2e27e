//! A TCP balancer on loopback, which can also watch, delay and spoil what passes through it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// What becomes of the answer to something that a client has sent. The server gets it either way.
#[derive(Clone, Default)]
pub enum Fate {
    #[default]
    Passed,
    /// As are all later ones on that connection.
    Swallowed,
    /// By this, after which the connection is closed.
    Replaced(String),
}

type Judge = Arc<dyn Fn(&[u8]) -> Fate + Send + Sync>;

struct State {
    judge: Judge,
    clients: Vec<TcpStream>,
}

/// Gives each connection to the next server that takes it.
pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn start(servers: Vec<SocketAddr>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State { judge: Arc::new(|_| Fate::Passed), clients: Vec::new() };
        let relay =
            Self { address: listener.local_addr().unwrap(), state: Mutex::new(state).into() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let mut in_turn = servers.iter().cycle().skip(turn).take(servers.len());
                if let Some(server) = in_turn.find_map(|server| TcpStream::connect(server).ok()) {
                    let _ = join(client, server, state.clone());
                }
            }
        });
        relay
    }

    /// From now on, `judge` sees each piece that a client sends before the server does.
    pub fn judge(&self, judge: impl Fn(&[u8]) -> Fate + Send + Sync + 'static) {
        self.state.lock().unwrap().judge = Arc::new(judge);
    }

    pub fn cut_connections(&self) {
        let clients = std::mem::take(&mut self.state.lock().unwrap().clients);
        clients.iter().for_each(|client| _ = client.shutdown(Shutdown::Both));
    }
}

fn join(client: TcpStream, server: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let clients = &mut state.lock().unwrap().clients;
    clients.retain(|client| client.peer_addr().is_ok());
    clients.push(client.try_clone()?);
    let (state, fate) = (state.clone(), Arc::new(Mutex::new(Fate::Passed)));
    let verdict = fate.clone();
    pump(client.try_clone()?, server.try_clone()?, move |piece, mut server| {
        let judge = state.lock().unwrap().judge.clone();
        match judge(piece) {
            Fate::Passed => {}
            other => *verdict.lock().unwrap() = other,
        }
        server.write_all(piece)
    });
    pump(server, client, move |piece, mut client| match fate.lock().unwrap().clone() {
        Fate::Passed => client.write_all(piece),
        Fate::Swallowed => Ok(()),
        Fate::Replaced(answer) => {
            client.write_all(answer.as_bytes()).and(Err(io::ErrorKind::ConnectionAborted.into()))
        }
    });
    Ok(())
}

fn pump(
    mut from: TcpStream,
    to: TcpStream,
    pass: impl Fn(&[u8], &TcpStream) -> io::Result<()> + Send + 'static,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && pass(&buffer[..length], &to).is_ok()
        {}
        [from, to].iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    });
}

/// `METHOD /PATH?QUERY`, if a piece is the start of an HTTP request.
pub fn request_in(piece: &[u8]) -> Option<&str> {
    let line = piece.split(|&byte| byte == b'\r').next()?;
    str::from_utf8(line).ok()?.strip_suffix(" HTTP/1.1")
}
