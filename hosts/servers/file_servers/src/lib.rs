//! What our two HTTP/3 file servers share: their flags, their files and their log.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub const ADDRESS: &str = "0.0.0.0:443";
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
}

impl Arguments {
    /// A request's status and body. It is logged at once, to access.log in the working folder.
    pub fn answer(&self, target: &str) -> Result<(u16, Vec<u8>)> {
        let name = target.split('?').next().map(Path::new);
        let file = name.and_then(Path::file_name).map(|e| self.root.join(e));
        let (status, body) = match file.map(fs::read) {
            Some(Ok(body)) => (200, body),
            _ => (404, Vec::new()),
        };
        let entry = serde_json::json!({"path": target, "protocol": "HTTP/3", "status": status});
        let mut options = File::options();
        let mut log = options.create(true).append(true).open("access.log")?;
        log.write_all(format!("{entry}\n").as_bytes())?;
        Ok((status, body))
    }
}
