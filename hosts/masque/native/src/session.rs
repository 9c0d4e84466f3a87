//! One HTTP/3 connection that carries UDP tunnels, at either end. It does no I/O.
//!
//! Payloads go as QUIC datagrams if both ends offer those, and otherwise as capsules.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use file_servers::Result;
use octets::Octets;
use quiche::h3::{self, NameValue, WireErrorCode};
use quiche::{Connection, Shutdown};

use crate::capsules::{self, Malformed};
use crate::Arguments;

pub const NO_ERROR: u64 = WireErrorCode::NoError as u64;
pub const CANCELLED: u64 = WireErrorCode::RequestCancelled as u64;
pub const MESSAGE_ERROR: u64 = WireErrorCode::MessageError as u64;
const DATAGRAM_ERROR: u64 = 0x33;
const QUARTER_STREAMS: u64 = 1 << 60;
const TURN_BYTES: usize = 4096;
/// Well within the 25 ms that quiche announces.
const HELD_ACK: Duration = Duration::from_millis(5);

/// Of UDP payloads, as hosts/masque/session.py has them.
#[derive(Default)]
pub struct Counters {
    datagram_bytes_received: usize,
    stream_bytes_received: usize,
    pub oversized: usize,
    pub overflowed: usize,
    unknown_context: usize,
    peak_buffer_bytes: usize,
}

impl Counters {
    pub fn as_json(&self) -> String {
        let report = serde_json::json!({
            "datagram_bytes_received": self.datagram_bytes_received,
            "stream_bytes_received": self.stream_bytes_received,
            "oversized": self.oversized,
            "overflowed": self.overflowed,
            "unknown_context": self.unknown_context,
            "peak_buffer_bytes": self.peak_buffer_bytes,
        });
        report.to_string()
    }
}

pub struct Fields(Vec<h3::Header>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.0.iter().find(|each| each.name() == name.as_bytes())?;
        Some(std::str::from_utf8(found.value()).unwrap_or("?"))
    }

    pub fn allow_capsules(&self) -> bool {
        let forbidden = ["content-length", "content-type", "transfer-encoding"];
        forbidden.iter().all(|name| self.get(name).is_none())
    }
}

pub fn header(name: &str, value: &str) -> h3::Header {
    h3::Header::new(name.as_bytes(), value.as_bytes())
}

pub enum News {
    Headers(Fields),
    Payload(Vec<u8>),
    Closed(&'static str),
}

#[derive(Default)]
struct Tunnel {
    reader: capsules::Reader,
    capsules: VecDeque<u8>,
    /// In quiche's queue
    datagram_bytes: usize,
}

impl Tunnel {
    fn waiting_bytes(&self) -> usize {
        self.capsules.len() + self.datagram_bytes
    }
}

pub struct Session {
    pub http: h3::Connection,
    tunnels: BTreeMap<u64, Tunnel>,
    /// Requests that were answered without a tunnel, and that the client has not ended.
    refused: BTreeSet<u64>,
    /// Headers for which the congestion window has had no room yet, and whether they end a stream.
    answers: BTreeMap<u64, (Vec<h3::Header>, bool)>,
    /// The stream and the length of each datagram in quiche's queue.
    queued: VecDeque<(u64, usize)>,
    /// What happened outside `next`, which passes it on.
    news: VecDeque<(u64, News)>,
    last_served: u64,
    has_delivered: bool,
    must_transmit: bool,
    offers_datagrams: bool,
    buffer_bytes: usize,
    fixed_order: bool,
    holds_acks: bool,
}

impl Session {
    pub fn new(
        quic: &mut Connection,
        arguments: &Arguments,
        offers_datagrams: bool,
    ) -> Result<Self> {
        let mut config = h3::Config::new()?;
        config.enable_extended_connect(quic.is_server());
        config.set_max_field_section_size(16_384);
        Ok(Self {
            http: h3::Connection::with_transport(quic, &config)?,
            tunnels: BTreeMap::new(),
            refused: BTreeSet::new(),
            answers: BTreeMap::new(),
            queued: VecDeque::new(),
            news: VecDeque::new(),
            last_served: 0,
            has_delivered: false,
            must_transmit: true,
            offers_datagrams,
            buffer_bytes: arguments.buffer_bytes,
            fixed_order: arguments.fixed_order,
            holds_acks: arguments.hold_acks,
        })
    }

    pub fn uses_datagrams(&self, quic: &Connection) -> bool {
        self.offers_datagrams && self.http.dgram_enabled_by_peer(quic)
    }

    pub fn knows(&self, stream: u64) -> bool {
        self.tunnels.contains_key(&stream) || self.refused.contains(&stream)
    }

    pub fn open(&mut self, stream: u64) {
        self.tunnels.insert(stream, Tunnel::default());
        self.must_transmit = true;
    }

    pub fn answer(&mut self, stream: u64, headers: Vec<h3::Header>, is_tunnel: bool) {
        match is_tunnel {
            true => self.open(stream),
            false => _ = self.refused.insert(stream),
        }
        self.answers.insert(stream, (headers, !is_tunnel));
    }

    /// Drops what it can't carry, as a link would.
    pub fn send(
        &mut self,
        quic: &mut Connection,
        stream: u64,
        payload: &[u8],
        counters: &mut Counters,
    ) {
        let uses_datagrams = self.uses_datagrams(quic);
        let Some(tunnel) = self.tunnels.get_mut(&stream) else {
            return;
        };
        if payload.len() > capsules::MOST_PAYLOAD_BYTES {
            counters.oversized += 1;
        } else if tunnel.waiting_bytes() + payload.len() > self.buffer_bytes {
            counters.overflowed += 1;
        } else if !uses_datagrams {
            tunnel.capsules.extend(capsules::capsule(payload));
        } else if quic
            .dgram_send(&capsules::datagram(stream, payload))
            .is_ok()
        {
            // An empty payload has to count too, or there would be no end of them.
            tunnel.datagram_bytes += payload.len() + 2;
            self.queued.push_back((stream, payload.len() + 2));
        } else {
            // As a capsule it would arrive, and mislead the inner path MTU discovery.
            counters.oversized += 1;
        }
    }

    pub fn close(&mut self, quic: &mut Connection, stream: u64, reason: &'static str, error: u64) {
        self.refused.remove(&stream);
        let is_unanswered = self.answers.remove(&stream).is_some();
        let tunnel = self.tunnels.remove(&stream);
        // A stream can't end cleanly before its response, or inside a capsule.
        let is_cut = is_unanswered
            || tunnel
                .as_ref()
                .is_some_and(|each| !each.capsules.is_empty());
        if error == NO_ERROR && !is_cut {
            let _ = quic.stream_send(stream, b"", true);
        } else {
            let error = if error == NO_ERROR { CANCELLED } else { error };
            let _ = quic.stream_shutdown(stream, Shutdown::Read, error);
            let _ = quic.stream_shutdown(stream, Shutdown::Write, error);
        }
        if tunnel.is_some() {
            self.news.push_back((stream, News::Closed(reason)));
            let own = capsules::datagram(stream, b"");
            quic.dgram_purge_outgoing(|each: &[u8]| each.starts_with(&own));
            self.queued.retain(|(each, _)| *each != stream);
        }
        self.must_transmit = true;
    }

    /// The next thing that has happened, after its stream.
    pub fn next(
        &mut self,
        quic: &mut Connection,
        counters: &mut Counters,
        buffer: &mut [u8],
    ) -> Option<(u64, News)> {
        while self.news.is_empty() {
            match self.http.poll(quic) {
                Ok((stream, event)) => self.handle(quic, stream, event, counters, buffer),
                Err(_) => {
                    let length = quic.dgram_recv(buffer).ok()?;
                    self.take_datagram(quic, &buffer[..length], counters);
                }
            }
        }
        let (stream, news) = self.news.pop_front()?;
        self.has_delivered |= matches!(news, News::Payload(_));
        Some((stream, news))
    }

    fn handle(
        &mut self,
        quic: &mut Connection,
        stream: u64,
        event: h3::Event,
        counters: &mut Counters,
        buffer: &mut [u8],
    ) {
        match event {
            h3::Event::Headers { list, .. } => {
                self.news.push_back((stream, News::Headers(Fields(list))))
            }
            h3::Event::Data => {
                while let Ok(length) = self.http.recv_body(quic, stream, buffer) {
                    let Some(tunnel) = self.tunnels.get_mut(&stream) else {
                        continue;
                    };
                    let read = tunnel.reader.feed(&buffer[..length], |found| match found {
                        Some(payload) => {
                            counters.stream_bytes_received += payload.len();
                            self.news
                                .push_back((stream, News::Payload(payload.to_vec())));
                        }
                        None => counters.unknown_context += 1,
                    });
                    if let Err(Malformed(reason)) = read {
                        self.close(quic, stream, reason, MESSAGE_ERROR);
                    }
                }
            }
            h3::Event::Finished => match self.tunnels.get(&stream) {
                Some(tunnel) if tunnel.reader.is_between_capsules() => {
                    self.close(quic, stream, "ended", NO_ERROR)
                }
                Some(_) => self.close(
                    quic,
                    stream,
                    "the stream ends inside a capsule",
                    MESSAGE_ERROR,
                ),
                None => _ = self.refused.remove(&stream),
            },
            h3::Event::Reset(_) => self.close(quic, stream, "reset", CANCELLED),
            _ => (),
        }
    }

    fn take_datagram(&mut self, quic: &mut Connection, datagram: &[u8], counters: &mut Counters) {
        let mut rest = Octets::with_slice(datagram);
        let Some(quarter) = rest
            .get_varint()
            .ok()
            .filter(|each| *each < QUARTER_STREAMS)
        else {
            let _ = quic.close(true, DATAGRAM_ERROR, b"a datagram has no possible stream");
            self.must_transmit = true;
            return;
        };
        let stream = 4 * quarter;
        match (self.tunnels.contains_key(&stream), rest.get_varint()) {
            (true, Ok(capsules::UDP_CONTEXT)) => {
                counters.datagram_bytes_received += rest.cap();
                self.news.push_back((stream, News::Payload(rest.to_vec())));
            }
            (true, Ok(_)) => counters.unknown_context += 1,
            _ if self.knows(stream) => {
                self.close(quic, stream, "a datagram is of no use", DATAGRAM_ERROR)
            }
            _ => (), // for a stream that is closed, or yet to come
        }
    }

    /// Hands quiche what it has room for. `quiet_until` is then set if nothing but an
    /// acknowledgement waits, which the next payload can take along.
    pub fn prepare_packets(&mut self, quic: &mut Connection, quiet_until: &mut Option<Instant>) {
        self.must_transmit |= !self.answers.is_empty() || !self.queued.is_empty();
        self.answers.retain(|stream, (headers, is_last)| {
            self.http.send_response(quic, *stream, headers, *is_last)
                == Err(h3::Error::StreamBlocked)
        });
        let mut streams: Vec<u64> = self.tunnels.keys().copied().collect();
        for stream in &streams {
            if let Err(quiche::Error::StreamStopped(_)) = quic.stream_capacity(*stream) {
                self.close(quic, *stream, "reset", CANCELLED);
            }
        }
        let takes_turns = !self.fixed_order && streams.len() > 1;
        if takes_turns {
            streams.sort_by_key(|each| *each <= self.last_served);
        }
        let turn_bytes = if takes_turns { TURN_BYTES } else { usize::MAX };
        while !streams.is_empty() {
            streams.retain(|stream| self.take_turn(quic, *stream, turn_bytes));
        }
        // Packets that bring no payload may show a gap, of which the sender should hear at once.
        let may_wait = self.holds_acks && self.has_delivered && !self.must_transmit;
        *quiet_until = may_wait.then(|| quiet_until.unwrap_or(Instant::now() + HELD_ACK));
        (self.has_delivered, self.must_transmit) = (false, false);
    }

    /// Whether any of its capsules went.
    fn take_turn(&mut self, quic: &mut Connection, stream: u64, most_bytes: usize) -> bool {
        let Some(Tunnel { capsules, .. }) = self.tunnels.get_mut(&stream) else {
            return false;
        };
        self.must_transmit |= !capsules.is_empty();
        let (front, _) = capsules.as_slices();
        match self
            .http
            .send_body(quic, stream, &front[..front.len().min(most_bytes)], false)
        {
            Ok(length) => {
                capsules.drain(..length);
                self.last_served = stream;
                true
            }
            Err(_) => false,
        }
    }

    /// Call it when all that can go has gone.
    pub fn note_buffer(&mut self, quic: &Connection, counters: &mut Counters) {
        let sent = self
            .queued
            .len()
            .saturating_sub(quic.dgram_send_queue_len());
        for (stream, length) in self.queued.drain(..sent) {
            self.tunnels
                .entry(stream)
                .and_modify(|tunnel| tunnel.datagram_bytes -= length);
        }
        let waiting = self.tunnels.values().map(Tunnel::waiting_bytes).sum();
        counters.peak_buffer_bytes = counters.peak_buffer_bytes.max(waiting);
    }
}
