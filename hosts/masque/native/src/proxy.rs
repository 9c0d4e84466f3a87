//! The CONNECT-UDP proxy. It keeps a JSON access log.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::AsFd;

use file_servers::listener::{Listener, Peer};
use file_servers::{AccessLog, Result};
use quiche::h3::WireErrorCode;
use quiche::Connection;
use quiche_client::route::any_address;

use crate::session::{header, Counters, Fields, News, Session, MESSAGE_ERROR};
use crate::sockets::{self, Stop};
use crate::targets::Target;
use crate::{Arguments, ID_BYTES, MOST_TUNNELS};

const MOST_CONNECTIONS: usize = 64;
const READ_BATCH: usize = 256;

#[derive(clap::Args)]
pub struct Flags {
    #[arg(long, default_value = "0.0.0.0:443")]
    listen: SocketAddr,
    #[arg(long)]
    certificate: String,
    #[arg(long)]
    key: String,
    /// A target, as HOST:PORT
    #[arg(long, required = true)]
    allow: Vec<Target>,
    #[arg(long, default_value_t = MOST_TUNNELS)]
    max_tunnels: usize,
}

#[derive(Default)]
struct Client {
    session: Option<Session>,
    /// By stream
    sockets: BTreeMap<u64, UdpSocket>,
}

/// A status, and an error type of RFC 9209's.
type Refusal = (u16, &'static str);

struct Proxy<'a> {
    arguments: &'a Arguments,
    flags: &'a Flags,
    counters: &'a mut Counters,
    log: AccessLog,
    tunnels: usize,
    buffer: Vec<u8>,
}

impl Proxy<'_> {
    fn serve(&mut self, peer: &mut Peer<Client>) -> Result<()> {
        let (quic, Client { session, sockets }) = (&mut peer.quic, &mut peer.state);
        if session.is_none() && quic.is_established() {
            *session = Some(Session::new(quic, self.arguments, true)?);
        }
        let Some(session) = session else {
            return Ok(());
        };
        while let Some((stream, news)) = session.next(quic, self.counters, &mut self.buffer) {
            match news {
                News::Headers(fields) if !session.knows(stream) => {
                    let socket = self.answer(quic, session, stream, &fields)?;
                    sockets.extend(socket.map(|each| (stream, each)));
                }
                News::Headers(_) => (), // trailers
                News::Payload(payload) => {
                    if let Some(Err(error)) = sockets.get(&stream).map(|each| each.send(&payload)) {
                        self.counters.overflowed +=
                            usize::from(error.kind() == ErrorKind::WouldBlock);
                        self.socket_failed(quic, session, stream, &error);
                    }
                }
                News::Closed(_) => self.tunnels -= usize::from(sockets.remove(&stream).is_some()),
            }
        }
        session.prepare_packets(quic, &mut peer.quiet_until);
        Ok(())
    }

    fn answer(
        &mut self,
        quic: &mut Connection,
        session: &mut Session,
        stream: u64,
        fields: &Fields,
    ) -> Result<Option<UdpSocket>> {
        let path = fields.get(":path").unwrap_or_default();
        let is_whole =
            !path.is_empty() && fields.get(":scheme").is_some_and(|each| !each.is_empty());
        let target = match (fields.get(":method"), fields.get(":protocol")) {
            (Some("CONNECT"), Some("connect-udp")) if is_whole && fields.allow_capsules() => {
                Target::of_path(path)
            }
            (Some("CONNECT"), Some("connect-udp")) | (None, _) => {
                session.close(quic, stream, "malformed request", MESSAGE_ERROR);
                return Ok(None);
            }
            (Some("CONNECT"), _) => Err(501),
            _ => Err(405),
        };
        let target = target.map_err(|status| (status, "http_request_error"));
        let opened = target.and_then(|each| self.open(&each));
        let status = opened.as_ref().map_or_else(|(status, _)| *status, |_| 200);
        let mut headers = vec![header(":status", &status.to_string())];
        headers.push(match &opened {
            Ok(_) => header("capsule-protocol", "?1"),
            Err((_, kind)) => header("proxy-status", &format!("quiclab; error={kind}")),
        });
        headers.extend((status == 405).then(|| header("allow", "CONNECT")));
        session.answer(stream, headers, opened.is_ok());
        self.log.add(path, status)?;
        Ok(opened.ok())
    }

    fn open(&mut self, target: &Target) -> std::result::Result<UdpSocket, Refusal> {
        // Before resolving, so that a client can't have us look up names of its choice.
        if !self.flags.allow.contains(target) {
            return Err((403, "destination_ip_prohibited"));
        }
        if self.tunnels >= self.flags.max_tunnels {
            return Err((503, "connection_limit_reached"));
        }
        let found = (target.host.as_str(), target.port).to_socket_addrs();
        let address = found
            .ok()
            .and_then(|mut each| each.next())
            .ok_or((502, "dns_error"))?;
        // Once it is connected, the kernel passes only the target's packets.
        let socket = sockets::bind((any_address(address), 0).into())
            .and_then(|socket| socket.connect(address).map(|()| socket))
            .or(Err((502, "destination_ip_unroutable")))?;
        self.tunnels += 1;
        Ok(socket)
    }

    fn read_target(&mut self, peer: &mut Peer<Client>, stream: u64) {
        let (Some(session), Some(socket)) =
            (&mut peer.state.session, peer.state.sockets.get(&stream))
        else {
            return;
        };
        for _ in 0..READ_BATCH {
            match socket.recv(&mut self.buffer) {
                Ok(length) => session.send(
                    &mut peer.quic,
                    stream,
                    &self.buffer[..length],
                    self.counters,
                ),
                Err(error) => return self.socket_failed(&mut peer.quic, session, stream, &error),
            }
        }
    }

    fn socket_failed(
        &mut self,
        quic: &mut Connection,
        session: &mut Session,
        stream: u64,
        error: &io::Error,
    ) {
        match error.raw_os_error() {
            Some(nix::libc::EAGAIN) => (),
            Some(nix::libc::EMSGSIZE) => self.counters.oversized += 1,
            _ => session.close(
                quic,
                stream,
                "the target is gone",
                WireErrorCode::ConnectError as u64,
            ),
        }
    }
}

pub fn run(
    arguments: &Arguments,
    flags: &Flags,
    stop: &Stop,
    counters: &mut Counters,
) -> Result<()> {
    let mut config = arguments.configure(true)?;
    config.load_cert_chain_from_pem_file(&flags.certificate)?;
    config.load_priv_key_from_pem_file(&flags.key)?;
    let mut listener = Listener::<Client>::new(sockets::bind(flags.listen)?, config)?;
    (listener.id_bytes, listener.most_peers) = (ID_BYTES, MOST_CONNECTIONS);
    let mut proxy = Proxy {
        arguments,
        flags,
        counters,
        log: AccessLog::open()?,
        tunnels: 0,
        buffer: vec![0; 65536],
    };
    loop {
        let (mut outlets, mut inputs) = (Vec::new(), Vec::new());
        for (key, peer) in &listener.peers {
            for (stream, socket) in &peer.state.sockets {
                outlets.push((*key, *stream));
                inputs.push(socket.as_fd());
            }
        }
        let inputs = inputs.into_iter().chain([listener.socket.as_fd()]);
        let Some(mut readable) = stop.wait(inputs, listener.patience())? else {
            return Ok(());
        };
        proxy.tunnels = outlets.len();
        if readable.pop() == Some(true) {
            listener.receive(|quic| arguments.keep_qlog(quic))?;
        }
        for ((key, stream), _) in outlets.into_iter().zip(readable).filter(|(_, is)| *is) {
            if let Some(peer) = listener.peers.get_mut(&key) {
                proxy.read_target(peer, stream);
                listener.ready.insert(key);
            }
        }
        for key in listener.serve(|peer| proxy.serve(peer))? {
            if let Some(Peer {
                quic,
                state:
                    Client {
                        session: Some(session),
                        ..
                    },
                ..
            }) = listener.peers.get_mut(&key)
            {
                session.note_buffer(quic, proxy.counters);
            }
        }
    }
}
