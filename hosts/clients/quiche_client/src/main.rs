//! Fetches files, or sends one, over one HTTP/3 connection, which follows the host to a new address.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::ToSocketAddrs;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use nix::poll::{ppoll, PollFd, PollFlags};
use quiche::h3::{self, NameValue};
use quiche::Connection;
use quiche_client::{addresses::AddressWatch, route::Route};
use quiche_client::{ending, log_keys, random_id, Result, MAX_DATAGRAM};

/// How long the newest packet of a body waits for its acknowledgement, unless another follows.
/// quiche can't be made to repeat one, so this leaves one over for the first packet on a new path,
/// where it opens the server's congestion window.
const ACK_DELAY: Duration = Duration::from_millis(3);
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
    /// A path to request, the file for its body, and its priority, which may be empty
    #[arg(long, num_args = 3, required = true)]
    get: Vec<String>,
    /// Send this file as the request's body
    #[arg(long)]
    post: Option<PathBuf>,
    #[arg(long, default_value = "cubic")]
    cc: String,
}

fn connect(arguments: &Arguments, route: &Route) -> Result<Connection> {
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

    let id = random_id(16)?;
    let (local, peer) = (route.name, route.peer);
    let mut quic = quiche::connect(Some(&arguments.host), &id, local, peer, &mut config)?;
    if let Some(Ok(session)) = arguments.session.as_ref().map(fs::read) {
        quic.set_session(&session)?;
    }
    log_keys(&mut quic)?;
    if let Some(folder) = &arguments.qlog {
        let file = std::io::BufWriter::new(File::create(folder.join("quiche.sqlog"))?);
        quic.set_qlog(Box::new(file), "quiclab".into(), "quiche client".into());
    }
    Ok(quic)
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
        for asked in arguments.get.chunks(3) {
            let mut headers = vec![
                h3::Header::new(b":method", method.as_bytes()),
                h3::Header::new(b":scheme", b"https"),
                h3::Header::new(b":authority", arguments.host.as_bytes()),
                h3::Header::new(b":path", asked[0].as_bytes()),
            ];
            if !asked[2].is_empty() {
                headers.push(h3::Header::new(b"priority", asked[2].as_bytes()));
            }
            if arguments.post.is_some() {
                let length = body.len().to_string();
                headers.push(h3::Header::new(b"content-length", length.as_bytes()));
            }
            let stream = http.send_request(quic, &headers, body.is_empty())?;
            outputs.insert(stream, File::create(&asked[1])?);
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
    let mut route = Route::open(peer, arguments.post.is_some())?;
    let mut quic = connect(arguments, &route)?;
    let mut downloads: Option<Downloads> = None;
    let mut buffer = vec![0; 65536];

    let mut delays_ack = false;

    loop {
        if let Some(downloads) = &mut downloads {
            downloads.post(&mut quic)?;
        }
        if !delays_ack && route.exists() {
            route.transmit(&mut quic)?;
        }
        if downloads.is_none() && (quic.is_established() || quic.is_in_early_data()) {
            downloads = Some(Downloads::request(&mut quic, arguments)?);
            continue;
        }
        if let Some(words) = ending(&quic) {
            return Err(words.into());
        }

        let previous = route.previous.as_ref().map(|(socket, _)| socket.as_fd());
        let inputs = [watch.as_fd(), route.socket.as_fd()].into_iter();
        let inputs = inputs.chain(previous);
        let mut inputs: Vec<_> = inputs.map(|e| PollFd::new(e, PollFlags::POLLIN)).collect();
        let waits = [quic.timeout(), delays_ack.then_some(ACK_DELAY)];
        let wait = waits.into_iter().flatten().min();
        ppoll(&mut inputs, wait.map(Into::into), None)?;
        let is_readable = inputs[1..].iter().any(|each| each.any() == Some(true));
        quic.on_timeout();
        if delays_ack && is_readable {
            route.transmit(&mut quic)?;
        }
        route.receive(&mut quic, &mut buffer)?;
        delays_ack = is_readable && route.is_settled(&quic) && arguments.post.is_none();

        let gained = watch.gained().filter(|_| !arguments.no_migration);
        delays_ack &= !route.follow(&mut quic, gained)?;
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
    route.transmit(&mut quic)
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
