//! A file server on Cloudflare's quiche.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::os::fd::AsFd;

use clap::Parser;
use file_servers::listener::Listener;
use file_servers::{
    AccessLog, Arguments, Controller, Incoming, Result, IDLE_TIMEOUT_MS, RECEIVED_HEADER,
};
use nix::poll::{ppoll, PollFd, PollFlags};
use quiche::h3::{self, NameValue};
use quiche::{CongestionControlAlgorithm as Algorithm, Connection};

/// The library ships no credit at all, so this is ours.
const CREDIT_BYTES: u64 = 10_000_000;
const TURN_BYTES: usize = 16_384;

fn configure(arguments: &Arguments) -> Result<quiche::Config> {
    let mut config = quiche::Config::new(quiche::PROTOCOL_VERSION)?;
    config.load_cert_chain_from_pem_file(&arguments.certificate)?;
    config.load_priv_key_from_pem_file(&arguments.key)?;
    config.set_application_protos(h3::APPLICATION_PROTOCOL)?;
    config.set_max_idle_timeout(IDLE_TIMEOUT_MS.into());
    config.set_initial_max_data(CREDIT_BYTES);
    config.set_initial_max_stream_data_bidi_remote(CREDIT_BYTES);
    config.set_initial_max_stream_data_uni(CREDIT_BYTES);
    config.set_initial_max_streams_bidi(100);
    config.set_initial_max_streams_uni(100);
    config.set_active_connection_id_limit(8);
    config.enable_early_data();
    config.set_cc_algorithm(match arguments.cc {
        Controller::Cubic => Algorithm::CUBIC,
        Controller::Reno => Algorithm::Reno,
        Controller::Bbr => Algorithm::Bbr2Gcongestion,
    });
    if arguments.only_x25519 {
        config.set_curves_list("X25519")?;
    }
    if let Some(bytes) = arguments.packet_bytes {
        config.set_max_send_udp_payload_size(bytes.into());
    }
    if let Some(packets) = arguments.initial_window {
        config.set_initial_congestion_window_packets(packets.into());
    }
    Ok(config)
}

/// A response's place in the queue, by RFC 9218. The least is served first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    urgency: u8,
    is_incremental: bool,
    /// When an incremental response was last served
    turn: u64,
    stream: u64,
}

impl Place {
    /// Without a header, responses take turns, as in the makers' tokio-quiche.
    fn of(stream: u64, priority: Option<&str>) -> Self {
        let mut members = priority.unwrap_or("i").split(',').map(str::trim);
        let urgency = members
            .clone()
            .find_map(|each| each.strip_prefix("u=")?.parse().ok());
        Self {
            urgency: urgency.filter(|each| *each <= 7).unwrap_or(3),
            is_incremental: members.any(|each| matches!(each, "i" | "i=?1")),
            turn: 0,
            stream,
        }
    }
}

struct Response {
    headers: Option<Vec<h3::Header>>,
    body: Vec<u8>,
    sent: usize,
}

impl Response {
    fn to(request: Incoming, arguments: &Arguments, log: &AccessLog) -> Result<Self> {
        let received = request.received;
        let (status, body) = arguments.answer(request, log)?;
        let header = |name: &str, value: usize| {
            h3::Header::new(name.as_bytes(), value.to_string().as_bytes())
        };
        let mut headers = vec![
            header(":status", status.into()),
            header("content-length", body.len()),
        ];
        if received > 0 {
            headers.push(header(RECEIVED_HEADER, received));
        }
        Ok(Self {
            headers: Some(headers),
            body,
            sent: 0,
        })
    }

    /// Hands over one turn, or what quiche has room for. Returns whether that was all.
    fn advance(
        &mut self,
        http: &mut h3::Connection,
        quic: &mut Connection,
        place: Place,
    ) -> h3::Result<bool> {
        if let Some(headers) = &self.headers {
            let priority = h3::Priority::new(place.urgency, place.is_incremental);
            http.send_response_with_priority(quic, place.stream, headers, &priority, false)?;
            self.headers = None;
        }
        let end = self.body.len().min(self.sent + TURN_BYTES);
        let is_last = end == self.body.len();
        match http.send_body(quic, place.stream, &self.body[self.sent..end], is_last)? {
            0 if self.sent < end => return Err(h3::Error::Done),
            length => self.sent += length,
        }
        Ok(self.sent == self.body.len())
    }
}

#[derive(Default)]
struct Client {
    http: Option<h3::Connection>,
    requests: BTreeMap<u64, (Incoming, Place)>,
    responses: BTreeMap<Place, Response>,
    turns: u64,
}

impl Client {
    fn serve(
        &mut self,
        quic: &mut Connection,
        arguments: &Arguments,
        log: &AccessLog,
        buffer: &mut [u8],
    ) -> Result<()> {
        if self.http.is_none() && (quic.is_established() || quic.is_in_early_data()) {
            self.http = Some(h3::Connection::with_transport(quic, &h3::Config::new()?)?);
        }
        let Some(http) = &mut self.http else {
            return Ok(());
        };
        while let Ok((stream, event)) = http.poll(quic) {
            match event {
                h3::Event::Headers { list, .. } => {
                    let value = |name: &[u8]| {
                        let header = list.iter().find(|header| header.name() == name)?;
                        std::str::from_utf8(header.value()).ok()
                    };
                    if let Some(path) = value(b":path") {
                        let place = Place::of(stream, value(b"priority"));
                        self.requests.insert(stream, (arguments.begin(path), place));
                    }
                }
                h3::Event::Data => {
                    let (request, _) = self.requests.get_mut(&stream).ok_or("unknown stream")?;
                    while let Ok(length) = http.recv_body(quic, stream, buffer) {
                        request.add(&buffer[..length])?;
                    }
                }
                h3::Event::Finished => {
                    if let Some((request, place)) = self.requests.remove(&stream) {
                        let response = Response::to(request, arguments, log)?;
                        self.responses.insert(place, response);
                    }
                }
                _ => (),
            }
        }
        // quiche takes only what its window can send, so the order is decided here.
        let mut blocked = Vec::new();
        while let Some((mut place, mut response)) = self.responses.pop_first() {
            match response.advance(http, quic, place) {
                Ok(false) => {
                    self.turns += 1;
                    place.turn = if place.is_incremental { self.turns } else { 0 };
                    self.responses.insert(place, response);
                }
                Err(h3::Error::Done | h3::Error::StreamBlocked) => blocked.push((place, response)),
                _ => (),
            }
        }
        self.responses.extend(blocked);
        Ok(())
    }
}

fn main() -> Result<()> {
    let (arguments, log) = (Arguments::parse(), AccessLog::open()?);
    let config = configure(&arguments)?;
    let mut listener = Listener::<Client>::new(UdpSocket::bind(arguments.address())?, config)?;
    listener.offloads = arguments.offload;
    let mut buffer = vec![0; 65536];
    loop {
        let mut input = [PollFd::new(listener.socket.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut input, listener.patience().map(Into::into), None)? > 0 {
            listener.receive(|_| ())?;
        }
        listener.serve(|peer| {
            peer.state
                .serve(&mut peer.quic, &arguments, &log, &mut buffer)
        })?;
    }
}
