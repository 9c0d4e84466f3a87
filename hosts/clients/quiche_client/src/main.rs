//! Fetches files, or sends one, over one HTTP/3 connection, which follows the host to a new address.

mod addresses;

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use nix::poll::{ppoll, PollFd, PollFlags};
use nix::sys::socket::{setsockopt, sockopt::RcvBuf};
use quiche::h3::{self, NameValue};
use quiche::{Connection, ConnectionId};

use addresses::AddressWatch;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How long the newest packet of a body waits for its acknowledgement, unless another follows.
/// quiche can't be made to repeat one, so this leaves one over for the first packet on a new path,
/// where it opens the server's congestion window.
const ACK_DELAY: Duration = Duration::from_millis(3);
/// So many packets of a connection or a path are answered at once: they carry its handshake.
const SETTLING_PACKETS: usize = 20;
const MAX_DATAGRAM: usize = 1472;
/// BoringSSL's `ssl_early_data_accepted`.
const EARLY_DATA_ACCEPTED: u32 = 2;

#[derive(Parser)]
#[command(version = "with quiche 0.30.0")]
struct Arguments {
    #[arg(long)]
    host: String,
    #[arg(long)]
    ca: String,
    /// The flow-control window, in bytes
    #[arg(long)]
    window: u64,
    #[arg(long)]
    idle_timeout_ms: u64,
    /// Keep the old socket when the address changes
    #[arg(long)]
    no_migration: bool,
    /// Resume from this file if it exists, and save the session to it
    #[arg(long)]
    session: Option<PathBuf>,
    #[arg(long)]
    qlog: Option<PathBuf>,
    /// A path to request, and the file for its body
    #[arg(long, num_args = 2, required = true)]
    get: Vec<String>,
    /// Send this file as the request's body
    #[arg(long)]
    post: Option<PathBuf>,
    #[arg(long, default_value = "cubic")]
    cc: String,
}

fn random_id() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn any_address(peer: SocketAddr) -> IpAddr {
    match peer {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

fn open_socket(address: IpAddr, peer: SocketAddr) -> Result<UdpSocket> {
    let socket = UdpSocket::bind((address, 0))?;
    socket.connect(peer)?;
    socket.set_nonblocking(true)?;
    setsockopt(&socket, RcvBuf, &(4 << 20))?;
    Ok(socket)
}

fn connect(arguments: &Arguments, socket: &UdpSocket) -> Result<Connection> {
    let mut config = quiche::Config::new(quiche::PROTOCOL_VERSION)?;
    config.set_application_protos(h3::APPLICATION_PROTOCOL)?;
    config.load_verify_locations_from_file(&arguments.ca)?;
    config.verify_peer(true);
    config.set_max_idle_timeout(arguments.idle_timeout_ms);
    config.set_max_recv_udp_payload_size(MAX_DATAGRAM);
    config.set_initial_max_data(arguments.window);
    config.set_initial_max_stream_data_bidi_local(arguments.window);
    config.set_initial_max_stream_data_uni(arguments.window);
    config.set_max_connection_window(arguments.window);
    config.set_max_stream_window(arguments.window);
    config.set_initial_max_streams_uni(100);
    config.set_active_connection_id_limit(8);
    config.set_cc_algorithm_name(&arguments.cc)?;
    config.enable_early_data();
    config.log_keys();

    let id = ConnectionId::from_vec(random_id()?.to_vec());
    let (local, peer) = (socket.local_addr()?, socket.peer_addr()?);
    let mut quic = quiche::connect(Some(&arguments.host), &id, local, peer, &mut config)?;
    if let Some(Ok(session)) = arguments.session.as_ref().map(fs::read) {
        quic.set_session(&session)?;
    }
    if let Some(path) = std::env::var_os("SSLKEYLOGFILE") {
        let file = File::options().create(true).append(true).open(path)?;
        quic.set_keylog(Box::new(file));
    }
    if let Some(folder) = &arguments.qlog {
        let file = std::io::BufWriter::new(File::create(folder.join("quiche.sqlog"))?);
        quic.set_qlog(Box::new(file), "quiclab".into(), "quiche client".into());
    }
    Ok(quic)
}

fn transmit(quic: &mut Connection, socket: &UdpSocket) -> Result<()> {
    let mut datagram = [0; MAX_DATAGRAM];
    let local = socket.local_addr()?;
    loop {
        match quic.send(&mut datagram) {
            // What can't be sent, for want of a link or on the path that is gone, is lost.
            Ok((length, path)) if path.from == local => drop(socket.send(&datagram[..length])),
            Ok(_) => (),
            Err(quiche::Error::Done) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

fn has_route(peer: SocketAddr) -> bool {
    UdpSocket::bind((any_address(peer), 0)).is_ok_and(|socket| socket.connect(peer).is_ok())
}

fn receive(quic: &mut Connection, socket: &UdpSocket, buffer: &mut [u8]) -> Result<()> {
    let (from, to) = (socket.peer_addr()?, socket.local_addr()?);
    while let Ok(length) = socket.recv(buffer) {
        quic.recv(&mut buffer[..length], quiche::RecvInfo { from, to })?;
    }
    Ok(())
}

struct Move {
    address: IpAddr,
    before: quiche::Stats,
    /// The sequence number of the server's connection ID that the path uses.
    id: u64,
}

impl Move {
    fn make(quic: &mut Connection, address: IpAddr, socket: &UdpSocket) -> Result<Self> {
        // Until it has validated the path itself, quiche pads every acknowledgement to 1200 bytes.
        quic.probe_path(socket.local_addr()?, socket.peer_addr()?)?;
        let id = quic.migrate_source(socket.local_addr()?)?;
        transmit(quic, socket)?;
        // A PING, unlike a bare probe, moves the server's sending to the new path.
        quic.send_ack_eliciting()?;
        println!("migrated to {address}");
        let before = quic.stats();
        Ok(Self {
            address,
            before,
            id,
        })
    }

    fn is_over(&self, quic: &Connection) -> bool {
        quic.stats().recv > self.before.recv + SETTLING_PACKETS
    }

    /// nginx 1.28 drops its PATH_CHALLENGE if its congestion window is full at the move, never
    /// gets another one out, and gives the path up. After four packets its window has opened, and
    /// a new port is a new path.
    fn is_unchallenged(&self, quic: &Connection) -> bool {
        let now = quic.stats();
        now.path_challenge_rx_count == self.before.path_challenge_rx_count
            && now.recv >= self.before.recv + 4
            && quic.available_dcids() > 0
    }
}

struct Downloads {
    http: h3::Connection,
    outputs: HashMap<u64, File>,
    body: Vec<u8>,
    sent: usize,
}

impl Downloads {
    fn request(quic: &mut Connection, arguments: &Arguments) -> Result<Self> {
        let mut http = h3::Connection::with_transport(quic, &h3::Config::new()?)?;
        let mut outputs = HashMap::new();
        let body = arguments.post.as_ref().map_or(Ok(Vec::new()), fs::read)?;
        let method = arguments.post.as_ref().map_or("GET", |_| "POST");
        for pair in arguments.get.chunks(2) {
            let mut headers = vec![
                h3::Header::new(b":method", method.as_bytes()),
                h3::Header::new(b":scheme", b"https"),
                h3::Header::new(b":authority", arguments.host.as_bytes()),
                h3::Header::new(b":path", pair[0].as_bytes()),
            ];
            if arguments.post.is_some() {
                let length = body.len().to_string();
                headers.push(h3::Header::new(b"content-length", length.as_bytes()));
            }
            let stream = http.send_request(quic, &headers, body.is_empty())?;
            outputs.insert(stream, File::create(&pair[1])?);
        }
        Ok(Self {
            http,
            outputs,
            body,
            sent: 0,
        })
    }

    /// Hands over as much of the request's body as quiche has room for.
    fn post(&mut self, quic: &mut Connection) -> Result<()> {
        if self.sent < self.body.len() {
            match self.http.send_body(quic, 0, &self.body[self.sent..], true) {
                Ok(length) => self.sent += length,
                Err(h3::Error::Done) => (),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Passes on what has arrived, and tells whether every response has ended.
    fn advance(&mut self, quic: &mut Connection, buffer: &mut [u8]) -> Result<bool> {
        loop {
            match self.http.poll(quic) {
                Ok((_, h3::Event::Headers { list, .. })) => {
                    for status in list.iter().filter(|header| header.name() == b":status") {
                        println!("status {}", String::from_utf8_lossy(status.value()));
                    }
                }
                Ok((stream, h3::Event::Data)) => {
                    let output = self.outputs.get_mut(&stream).ok_or("unknown stream")?;
                    while let Ok(length) = self.http.recv_body(quic, stream, buffer) {
                        output.write_all(&buffer[..length])?;
                    }
                }
                Ok((stream, h3::Event::Finished)) => drop(self.outputs.remove(&stream)),
                Ok((_, h3::Event::Reset(code))) => return Err(format!("reset ({code})").into()),
                Ok(_) => (),
                Err(h3::Error::Done) => return Ok(self.outputs.is_empty()),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn fetch(arguments: &Arguments) -> Result<()> {
    let mut peers = (arguments.host.as_str(), 443).to_socket_addrs()?;
    let peer = peers.next().ok_or("no address")?;
    let watch = AddressWatch::open()?;
    let mut socket = open_socket(any_address(peer), peer)?;
    let mut quic = connect(arguments, &socket)?;
    let mut downloads: Option<Downloads> = None;
    let mut moved: Option<Move> = None;
    let mut buffer = vec![0; 65536];

    let mut delays_ack = false;

    loop {
        if let Some(downloads) = &mut downloads {
            downloads.post(&mut quic)?;
        }
        if !delays_ack && has_route(peer) {
            transmit(&mut quic, &socket)?;
        }
        if downloads.is_none() && (quic.is_established() || quic.is_in_early_data()) {
            downloads = Some(Downloads::request(&mut quic, arguments)?);
            continue;
        }
        if quic.is_closed() || quic.is_draining() {
            let cause = quic.peer_error().or(quic.local_error());
            let words = cause.map_or("idle time-out".into(), |cause| {
                let reason = String::from_utf8_lossy(&cause.reason);
                format!("closed with error {:#x}: {reason}", cause.error_code)
            });
            return Err(words.into());
        }

        let mut inputs =
            [socket.as_fd(), watch.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let waits = [quic.timeout(), delays_ack.then_some(ACK_DELAY)];
        let wait = waits.into_iter().flatten().min();
        ppoll(&mut inputs, wait.map(Into::into), None)?;
        let is_readable = inputs[0].any() == Some(true);
        quic.on_timeout();
        if delays_ack && is_readable {
            transmit(&mut quic, &socket)?;
        }
        receive(&mut quic, &socket, &mut buffer)?;
        let is_settled = moved.as_ref().is_none_or(|moved| moved.is_over(&quic));
        delays_ack = is_readable && is_settled && quic.stats().recv > SETTLING_PACKETS;
        delays_ack &= arguments.post.is_none();

        // The server needs a spare connection ID of ours for a new path.
        while quic.is_established() && quic.scids_left() > 0 {
            let id = ConnectionId::from_vec(random_id()?.to_vec());
            quic.new_scid(&id, u128::from_ne_bytes(random_id()?), false)?;
        }
        let gained = watch.gained().filter(|_| !arguments.no_migration);
        let stuck = moved.as_ref().filter(|moved| moved.is_unchallenged(&quic));
        if let Some(address) = gained.or(stuck.map(|moved| moved.address)) {
            socket = open_socket(address, peer)?;
            let old_id = moved.map_or(0, |earlier| earlier.id);
            moved = Some(Move::make(&mut quic, address, &socket)?);
            // The server then issues another, for the next move.
            let _ = quic.retire_dcid(old_id);
            delays_ack = false;
        }
        if let Some(downloads) = &mut downloads {
            if downloads.advance(&mut quic, &mut buffer)? {
                break;
            }
        }
    }

    if quic.early_data_reason() == EARLY_DATA_ACCEPTED {
        println!("early data accepted");
    }
    if let (Some(path), Some(session)) = (&arguments.session, quic.session()) {
        fs::write(path, session)?;
    }
    // The server may have closed first.
    let _ = quic.close(true, h3::WireErrorCode::NoError as u64, b"");
    transmit(&mut quic, &socket)
}

fn main() -> ExitCode {
    match fetch(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
