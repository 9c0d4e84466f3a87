//! UDP tunnels over HTTP/3 (RFC 9298 and 9297) on quiche: the proxy, and the client that feeds it.

mod capsules;
mod client;
mod proxy;
mod session;
mod sockets;
mod targets;

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use file_servers::Result;

use session::Counters;
use sockets::Stop;

const ID_BYTES: usize = 8;
const MOST_TUNNELS: usize = 128;
const WINDOW_BYTES: u64 = 32 << 20;
const REPORT: &str = "tunnel.json";

#[derive(Parser)]
#[command(version = "with quiche 0.30.0")]
struct Arguments {
    #[command(subcommand)]
    end: End,
    #[arg(long, global = true, default_value = "cubic")]
    cc: String,
    #[arg(long, global = true, default_value_t = 1380)]
    packet_bytes: usize,
    /// What may wait in each tunnel
    #[arg(long, global = true, default_value_t = 1 << 17)]
    buffer_bytes: usize,
    /// Serve the lowest stream first
    #[arg(long, global = true)]
    fixed_order: bool,
    /// Let acknowledgements wait for packets that go anyway
    #[arg(long, global = true)]
    hold_acks: bool,
    /// Keep every event in this folder
    #[arg(long, global = true)]
    qlog: Option<PathBuf>,
}

#[derive(Subcommand)]
enum End {
    Proxy(proxy::Flags),
    Client(client::Flags),
}

impl Arguments {
    fn configure(&self, offers_datagrams: bool) -> Result<quiche::Config> {
        let mut config = quiche::Config::new(quiche::PROTOCOL_VERSION)?;
        config.set_application_protos(quiche::h3::APPLICATION_PROTOCOL)?;
        config.set_cc_algorithm_name(&self.cc)?;
        config.set_max_idle_timeout(600_000);
        config.set_max_send_udp_payload_size(self.packet_bytes);
        config.set_initial_max_data(WINDOW_BYTES);
        config.set_initial_max_stream_data_bidi_local(WINDOW_BYTES);
        config.set_initial_max_stream_data_bidi_remote(WINDOW_BYTES);
        config.set_initial_max_stream_data_uni(WINDOW_BYTES);
        config.set_max_connection_window(WINDOW_BYTES);
        config.set_max_stream_window(WINDOW_BYTES);
        config.set_initial_max_streams_bidi(MOST_TUNNELS as u64);
        config.set_initial_max_streams_uni(8);
        config.set_active_connection_id_limit(8);
        // A session bounds what waits to be sent.
        config.enable_dgram(offers_datagrams, 1 << 16, usize::MAX);
        Ok(config)
    }

    fn keep_qlog(&self, quic: &mut quiche::Connection) {
        let name = format!("{}.sqlog", quic.trace_id());
        if let Some(Ok(file)) = self.qlog.as_ref().map(|each| File::create(each.join(name))) {
            quic.set_qlog(
                Box::new(BufWriter::new(file)),
                "quiclab".into(),
                "tunnel".into(),
            );
        }
    }
}

/// Until SIGTERM.
fn run(arguments: &Arguments) -> Result<()> {
    let (stop, mut counters) = (Stop::open()?, Counters::default());
    match &arguments.end {
        End::Proxy(flags) => proxy::run(arguments, flags, &stop, &mut counters)?,
        End::Client(flags) => client::run(arguments, flags, &stop, &mut counters)?,
    }
    Ok(fs::write(REPORT, counters.as_json())?)
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
