//! What our two HTTP/3 file servers share: their flags, their files and their log.

#[cfg(feature = "quiche")]
pub mod listener;

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub const RECEIVED_HEADER: &str = "x-received-bytes";
/// Only the trial's own limit may end a slow transfer.
pub const IDLE_TIMEOUT_MS: u32 = 86_400_000;

#[derive(Clone, Copy, ValueEnum)]
pub enum Controller {
    Cubic,
    Reno,
    Bbr,
}

/// Serves a folder over HTTP/3. What is not given stays as the library ships it.
#[derive(Parser)]
pub struct Arguments {
    #[arg(long)]
    pub root: PathBuf,
    #[arg(long)]
    pub certificate: String,
    #[arg(long)]
    pub key: String,
    #[arg(long)]
    pub cc: Controller,
    /// The largest UDP payload
    #[arg(long)]
    pub packet_bytes: Option<u16>,
    /// In packets
    #[arg(long)]
    pub initial_window: Option<u16>,
    /// How much a connection may keep unacknowledged, where the library has such a limit
    #[arg(long)]
    pub buffer_bytes: Option<u64>,
    /// Allow no other key exchange, where the library would prefer one
    #[arg(long)]
    pub only_x25519: bool,
    /// Send packets in batches (UDP GSO)
    #[arg(long)]
    pub offload: bool,
    /// Listen on both versions of IP
    #[arg(long)]
    pub ipv6: bool,
    /// A request's body goes into the pipe of its name in this folder, if there is one
    #[arg(long)]
    pub bodies: Option<PathBuf>,
}

/// access.log in the working folder, with a JSON object on each line.
pub struct AccessLog(File);

impl AccessLog {
    pub fn open() -> Result<Self> {
        Ok(Self(
            File::options()
                .create(true)
                .append(true)
                .open("access.log")?,
        ))
    }

    pub fn add(&self, path: &str, status: u16) -> Result<()> {
        let entry = serde_json::json!({"path": path, "protocol": "HTTP/3", "status": status});
        Ok((&self.0).write_all(format!("{entry}\n").as_bytes())?)
    }
}

/// A request whose body is arriving.
pub struct Incoming {
    target: String,
    pipe: Option<File>,
    pub received: usize,
}

impl Incoming {
    pub fn add(&mut self, data: &[u8]) -> Result<()> {
        self.received += data.len();
        match &mut self.pipe {
            Some(pipe) => Ok(pipe.write_all(data)?),
            None => Ok(()),
        }
    }
}

fn inside(folder: &Path, target: &str) -> Option<PathBuf> {
    let name = Path::new(target.split('?').next()?).file_name()?;
    Some(folder.join(name))
}

impl Arguments {
    pub fn address(&self) -> SocketAddr {
        if self.ipv6 {
            (Ipv6Addr::UNSPECIFIED, 443).into()
        } else {
            (Ipv4Addr::UNSPECIFIED, 443).into()
        }
    }

    pub fn begin(&self, target: &str) -> Incoming {
        let pipe = self.bodies.as_ref().and_then(|each| inside(each, target));
        Incoming {
            target: target.into(),
            pipe: pipe.and_then(|each| File::options().write(true).open(each).ok()),
            received: 0,
        }
    }

    /// A request's status and body. It is logged at once.
    pub fn answer(&self, request: Incoming, log: &AccessLog) -> Result<(u16, Vec<u8>)> {
        let target = request.target;
        let (status, body) = match request.pipe {
            Some(_) => (200, Vec::new()),
            None => match inside(&self.root, &target).map(fs::read) {
                Some(Ok(body)) => (200, body),
                _ => (404, Vec::new()),
            },
        };
        log.add(&target, status)?;
        Ok((status, body))
    }
}
