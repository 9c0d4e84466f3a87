//! Offers local UDP ports, and carries what each sender puts in through the proxy.
//!
//! It connects at the first datagram, gives each sender a tunnel, and follows the host if it moves.

use std::collections::{HashMap, VecDeque};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use file_servers::Result;
use quiche::Connection;
use quiche_client::{
    addresses::AddressWatch, ending, log_keys, random_id, route::Route, MAX_DATAGRAM,
};

use crate::session::{header, Counters, Fields, News, Session, CANCELLED, MESSAGE_ERROR, NO_ERROR};
use crate::sockets::{self, Stop};
use crate::targets::Target;
use crate::{Arguments, ID_BYTES, MOST_TUNNELS};

/// Kept until a tunnel is open.
const EARLY_PAYLOADS: usize = 64;
/// A closed tunnel's stream takes a round trip to come free.
const MOST_SENDERS: usize = MOST_TUNNELS - 8;
/// A resent packet can release hundreds of capsules, and a local program's socket holds under a
/// hundred. So they leave in bursts of this size, with a pause after each.
const BURST: usize = 32;
const PAUSE: Duration = Duration::from_micros(200);

#[derive(clap::Args)]
pub struct Flags {
    /// As HOST:PORT
    #[arg(long)]
    proxy: Target,
    #[arg(long)]
    ca: String,
    #[arg(long, value_parser = ["datagram", "stream"], default_value = "datagram")]
    mode: String,
    #[arg(long)]
    no_migration: bool,
    /// A local address and its target, each as HOST:PORT
    #[arg(long, num_args = 2, required = true)]
    forward: Vec<Target>,
}

/// A local port by its number, and the address that sends to it.
type Source = (usize, SocketAddr);

struct Sender {
    stream: Option<u64>,
    /// None once its tunnel is open
    early: Option<Vec<Vec<u8>>>,
    heard_at: Instant,
}

struct Forwarder<'a> {
    arguments: &'a Arguments,
    flags: &'a Flags,
    ports: &'a [(UdpSocket, Target)],
    counters: &'a mut Counters,
    quic: Connection,
    session: Option<Session>,
    senders: HashMap<Source, Sender>,
    by_stream: HashMap<u64, Source>,
    outbox: VecDeque<(Source, Vec<u8>)>,
    next_burst: Option<Instant>,
    quiet_until: Option<Instant>,
    buffer: Vec<u8>,
}

impl Forwarder<'_> {
    /// Until the program is to stop. An error ends only this connection.
    fn forward(&mut self, route: &mut Route, stop: &Stop) -> Result<()> {
        let watch = AddressWatch::open()?;
        route.transmit(&mut self.quic)?;
        loop {
            let previous = route.previous.iter().map(|(socket, _)| socket.as_fd());
            let inputs = self.ports.iter().map(|(port, _)| port.as_fd());
            let inputs = inputs
                .chain([watch.as_fd(), route.socket.as_fd()])
                .chain(previous);
            let timers = [
                self.quic.timeout_instant(),
                self.next_burst,
                self.quiet_until,
            ];
            let due = timers.into_iter().flatten().min();
            let patience = due.map(|at| at.saturating_duration_since(Instant::now()));
            let Some(readable) = stop.wait(inputs, patience)? else {
                return Ok(());
            };
            let (ports, others) = readable.split_at(self.ports.len());
            self.quic.on_timeout();
            if others[1..].contains(&true) {
                route.receive(&mut self.quic, &mut self.buffer)?;
            }
            if let Some(words) = ending(&self.quic) {
                return Err(words.into());
            }
            let gained = others[0].then(|| watch.gained()).flatten();
            route.follow(&mut self.quic, gained.filter(|_| !self.flags.no_migration))?;
            for port in (0..ports.len()).filter(|each| ports[*each]) {
                self.read_port(port);
            }
            self.advance()?;
            self.quiet_until.take_if(|at| *at <= Instant::now());
            if self.quiet_until.is_none() {
                route.transmit(&mut self.quic)?;
            }
            if let Some(session) = &mut self.session {
                session.note_buffer(&self.quic, self.counters);
            }
        }
    }

    fn read_port(&mut self, port: usize) {
        for _ in 0..BURST {
            let Ok((length, address)) = self.ports[port].0.recv_from(&mut self.buffer) else {
                return;
            };
            if self.senders.len() >= MOST_SENDERS && !self.senders.contains_key(&(port, address)) {
                self.forget_quietest();
            }
            let heard_at = Instant::now();
            let fresh = || Sender {
                stream: None,
                early: Some(Vec::new()),
                heard_at,
            };
            let sender = self.senders.entry((port, address)).or_insert_with(fresh);
            sender.heard_at = heard_at;
            let payload = &self.buffer[..length];
            match (&mut sender.early, sender.stream, &mut self.session) {
                (Some(early), ..) if early.len() < EARLY_PAYLOADS => early.push(payload.to_vec()),
                (None, Some(stream), Some(session)) => {
                    session.send(&mut self.quic, stream, payload, self.counters)
                }
                _ => (),
            }
        }
    }

    fn forget_quietest(&mut self) {
        let quietest = self.senders.iter().min_by_key(|(_, each)| each.heard_at);
        let source = quietest.map(|(source, _)| *source);
        let stream = source.and_then(|each| self.senders.remove(&each)?.stream);
        if let (Some(stream), Some(session)) = (stream, &mut self.session) {
            self.by_stream.remove(&stream);
            session.close(&mut self.quic, stream, "it was idle", NO_ERROR);
        }
    }

    fn advance(&mut self) -> Result<()> {
        let wants_datagrams = self.flags.mode == "datagram";
        if self.session.is_none() && self.quic.is_established() {
            self.session = Some(Session::new(
                &mut self.quic,
                self.arguments,
                wants_datagrams,
            )?);
        }
        let Some(mut session) = self.session.take() else {
            return Ok(());
        };
        while let Some((stream, news)) =
            session.next(&mut self.quic, self.counters, &mut self.buffer)
        {
            match (news, self.by_stream.get(&stream).copied()) {
                (News::Payload(payload), Some(source)) => self.outbox.push_back((source, payload)),
                (News::Headers(fields), Some(source)) => {
                    self.take_answer(&mut session, stream, source, &fields)
                }
                (News::Closed(reason), Some(source)) => {
                    println!("tunnel closed: {reason}");
                    self.by_stream.remove(&stream);
                    self.senders.remove(&source);
                }
                (_, None) => (),
            }
        }
        self.deliver();
        if self.by_stream.len() < self.senders.len() && session.http.peer_settings_raw().is_some() {
            if !session.http.extended_connect_enabled_by_peer() {
                return Err("the proxy offers no extended CONNECT".into());
            }
            if wants_datagrams && !session.uses_datagrams(&self.quic) {
                return Err("the proxy offers no HTTP/3 datagrams".into());
            }
            self.open_tunnels(&mut session);
        }
        session.prepare_packets(&mut self.quic, &mut self.quiet_until);
        self.session = Some(session);
        Ok(())
    }

    /// One that finds no room is tried again after the next packet.
    fn open_tunnels(&mut self, session: &mut Session) {
        for (source, sender) in self
            .senders
            .iter_mut()
            .filter(|(_, each)| each.stream.is_none())
        {
            let request = [
                header(":method", "CONNECT"),
                header(":protocol", "connect-udp"),
                header(":scheme", "https"),
                header(":authority", &self.flags.proxy.authority()),
                header(":path", &self.ports[source.0].1.path()),
                header("capsule-protocol", "?1"),
            ];
            if let Ok(stream) = session.http.send_request(&mut self.quic, &request, false) {
                session.open(stream);
                sender.stream = Some(stream);
                self.by_stream.insert(stream, *source);
            }
        }
    }

    fn take_answer(&mut self, session: &mut Session, stream: u64, source: Source, fields: &Fields) {
        let status: u16 = fields
            .get(":status")
            .and_then(|each| each.parse().ok())
            .unwrap_or(0);
        let sender = self
            .senders
            .get_mut(&source)
            .filter(|_| !(100..200).contains(&status));
        let Some(early) = sender.and_then(|each| each.early.take()) else {
            return; // an interim response, or trailers
        };
        println!("status {status}");
        if status >= 300 {
            session.close(&mut self.quic, stream, "it was refused", CANCELLED);
        } else if matches!(status, ..200 | 204..=206) || !fields.allow_capsules() {
            session.close(
                &mut self.quic,
                stream,
                "the response can't have capsules",
                MESSAGE_ERROR,
            );
        }
        for payload in early {
            session.send(&mut self.quic, stream, &payload, self.counters);
        }
    }

    fn deliver(&mut self) {
        if self.next_burst.is_some_and(|at| at > Instant::now()) {
            return;
        }
        for ((port, address), payload) in self.outbox.drain(..BURST.min(self.outbox.len())) {
            drop(self.ports[port].0.send_to(&payload, address)); // the sender may have gone
        }
        self.next_burst = (!self.outbox.is_empty()).then(|| Instant::now() + PAUSE);
    }
}

fn resolve(target: &Target) -> Result<SocketAddr> {
    let mut found = (target.host.as_str(), target.port).to_socket_addrs()?;
    Ok(found.next().ok_or("no address")?)
}

pub fn run(
    arguments: &Arguments,
    flags: &Flags,
    stop: &Stop,
    counters: &mut Counters,
) -> Result<()> {
    let mut config = arguments.configure(flags.mode == "datagram")?;
    config.load_verify_locations_from_file(&flags.ca)?;
    config.verify_peer(true);
    config.log_keys();
    // As aioquic, whose hello fits into one packet too.
    config.set_curves_list("X25519:P-256")?;
    let mut ports = Vec::new();
    for pair in flags.forward.chunks(2) {
        ports.push((sockets::bind(resolve(&pair[0])?)?, pair[1].clone()));
    }
    while stop
        .wait(ports.iter().map(|(port, _)| port.as_fd()), None)?
        .is_some()
    {
        let mut route = Route::open(resolve(&flags.proxy)?, false)?;
        route.opening_bytes = arguments.packet_bytes.min(MAX_DATAGRAM);
        let (name, id) = (Some(flags.proxy.host.as_str()), random_id(ID_BYTES)?);
        let mut quic = quiche::connect(name, &id, route.name, route.peer, &mut config)?;
        log_keys(&mut quic)?;
        arguments.keep_qlog(&mut quic);
        let mut forwarder = Forwarder {
            arguments,
            flags,
            ports: &ports,
            counters,
            quic,
            session: None,
            senders: HashMap::new(),
            by_stream: HashMap::new(),
            outbox: VecDeque::new(),
            next_burst: None,
            quiet_until: None,
            buffer: vec![0; 65536],
        };
        if let Err(error) = forwarder.forward(&mut route, stop) {
            println!("{error}");
        }
        let _ = forwarder.quic.close(true, NO_ERROR, b"");
        let _ = route.transmit(&mut forwarder.quic);
    }
    Ok(())
}
