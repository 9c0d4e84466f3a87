//! How a client on quiche follows its host to a new address. The tunnel's client does so too.

pub mod addresses;
pub mod route;

use quiche::{Connection, ConnectionId};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub const MAX_DATAGRAM: usize = 1472;

fn random_bytes() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

/// Of at most 16 bytes.
pub fn random_id(length: usize) -> Result<ConnectionId<'static>> {
    Ok(ConnectionId::from_vec(random_bytes()?[..length].to_vec()))
}

/// To the file that SSLKEYLOGFILE names, if it does.
pub fn log_keys(quic: &mut Connection) -> Result<()> {
    if let Some(path) = std::env::var_os("SSLKEYLOGFILE") {
        let file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(path)?;
        quic.set_keylog(Box::new(file));
    }
    Ok(())
}

/// Why a connection is over, if it is.
pub fn ending(quic: &Connection) -> Option<String> {
    if !quic.is_closed() && !quic.is_draining() {
        return None;
    }
    let cause = quic.peer_error().or(quic.local_error());
    Some(cause.map_or("idle time-out".into(), |cause| {
        let reason = String::from_utf8_lossy(&cause.reason);
        format!("closed with error {:#x}: {reason}", cause.error_code)
    }))
}
