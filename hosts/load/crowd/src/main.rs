//! Many clients, each with a connection of its own, whose requests come on an open loop.
//!
//! libcurl can't be used for this: it neglects an idle QUIC connection, whose server then resends.
//! At each checkpoint it writes a byte to descriptor 3, and waits for a line. There is one after the
//! first connection, one after the others, and one after each step, whose line is "COUNT PER_SECOND".

mod connections;

use std::os::fd::FromRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use futures_util::{stream, StreamExt, TryStreamExt};
use serde_json::{json, Value};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::{sleep_until, timeout_at, Instant};

use connections::{Connection, Connector};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const GATE: i32 = 3;
const REPORT: &str = "step.json";
const HANDSHAKES_AT_ONCE: usize = 16;

#[derive(Parser)]
#[command(version = "with quinn 0.11.12 and hyper 1")]
struct Arguments {
    #[arg(long)]
    url: http::Uri,
    #[arg(long)]
    address: std::net::IpAddr,
    #[arg(long)]
    ca: PathBuf,
    #[arg(long, value_parser = ["h1", "h2", "h3"])]
    protocol: String,
    #[arg(long)]
    clients: usize,
    /// Seconds for which to wait after a step's last request was due
    #[arg(long)]
    patience: f64,
}

/// For each request, how late it was started and what became of it, with times from when it was due.
async fn step(
    clients: &[Arc<Connection>],
    first: usize,
    count: usize,
    per_second: f64,
    patience: f64,
) -> Result<Value> {
    let began = Instant::now();
    let after = |seconds| began + Duration::from_secs_f64(seconds);
    let (limit, mut requests) = (after(count as f64 / per_second + patience), Vec::new());
    for number in 0..count {
        let due = after(number as f64 / per_second);
        if due > Instant::now() {
            sleep_until(due).await;
        }
        let client = clients[(first + number) % clients.len()].clone();
        requests.push(tokio::spawn(async move {
            let late = due.elapsed();
            (late, timeout_at(limit, client.get()).await, due.elapsed())
        }));
    }
    let mut rows = Vec::new();
    for request in requests {
        let (late, answer, latency) = request.await?;
        let (late, latency) = (late.as_secs_f64(), latency.as_secs_f64());
        rows.push(
            match answer.unwrap_or_else(|_| Err("no answer in time".into())) {
                Ok((status, length)) => json!([late, latency, status, length, ""]),
                Err(error) => json!([late, latency, 0, 0, error.to_string()]),
            },
        );
    }
    Ok(rows.into())
}

async fn checkpoint(gate: &mut BufReader<UnixStream>) -> Result<String> {
    let mut line = String::new();
    gate.write_all(b".").await?;
    gate.read_line(&mut line).await?;
    Ok(line)
}

async fn run(arguments: &'static Arguments) -> Result<()> {
    // SAFETY: the lab has opened it for this program, and nothing else here uses it.
    let gate = unsafe { std::os::unix::net::UnixStream::from_raw_fd(GATE) };
    gate.set_nonblocking(true)?;
    let mut gate = BufReader::new(UnixStream::from_std(gate)?);
    let connector = &Connector::new(arguments)?;
    let visit = |_| async move {
        let connection = connector.connect().await?;
        connection.get().await?;
        Result::Ok(Arc::new(connection))
    };
    let _first = visit(0).await?; // for what a server sets up only once
    checkpoint(&mut gate).await?;
    let visits = stream::iter(0..arguments.clients).map(visit);
    let clients: Vec<_> = visits
        .buffer_unordered(HANDSHAKES_AT_ONCE)
        .try_collect()
        .await?;
    let mut asked = 0;
    loop {
        let line = checkpoint(&mut gate).await?;
        let (count, per_second) = line.trim().split_once(' ').ok_or("the gate was closed")?;
        let count = count.parse()?;
        let rows = step(
            &clients,
            asked,
            count,
            per_second.parse()?,
            arguments.patience,
        )
        .await?;
        std::fs::write(REPORT, rows.to_string())?;
        asked += count;
    }
}

fn main() -> Result<()> {
    let arguments = Box::leak(Box::new(Arguments::parse()));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(run(arguments))
}
