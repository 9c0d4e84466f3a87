//! Where a tunnel leads, and its path in RFC 9298's default template.

use std::net::Ipv6Addr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

const PREFIX: &str = "/.well-known/masque/udp/";

#[derive(Clone, PartialEq)]
pub struct Target {
    /// A name in lower case, or an address in its shortest spelling
    pub host: String,
    pub port: u16,
}

impl Target {
    fn new(host: &str, port: &str) -> Result<Self, &'static str> {
        let number = port
            .parse()
            .ok()
            .filter(|each| *each > 0 && !port.starts_with('+'));
        let port = number.ok_or("a port is a number from 1 to 65535")?;
        let is_name = (1..=253).contains(&host.len())
            && !host.starts_with(['.', '-'])
            && host
                .bytes()
                .all(|each| each.is_ascii_alphanumeric() || b"_.-".contains(&each));
        let host = match host.parse::<Ipv6Addr>() {
            Ok(address) => address.to_string(),
            Err(_) if is_name => host.to_ascii_lowercase(),
            Err(_) => return Err("a host is a name or an address, without a zone"),
        };
        Ok(Self { host, port })
    }

    /// Or the status with which to refuse it.
    pub fn of_path(path: &str) -> Result<Self, u16> {
        let inner = path
            .strip_prefix(PREFIX)
            .and_then(|each| each.strip_suffix('/'));
        let (host, port) = inner.and_then(|each| each.split_once('/')).ok_or(404u16)?;
        if port.contains('/') || path.contains(['?', '#']) {
            return Err(404);
        }
        if host.contains(':') {
            return Err(400); // an IPv6 address's colons have to be percent-encoded
        }
        Self::new(&percent_decode_str(host).decode_utf8_lossy(), port).or(Err(400))
    }

    pub fn path(&self) -> String {
        format!("{PREFIX}{}/{}/", self.host.replace(':', "%3A"), self.port)
    }

    pub fn authority(&self) -> String {
        let host = match self.host.contains(':') {
            true => format!("[{}]", self.host),
            false => self.host.clone(),
        };
        match self.port {
            443 => host,
            port => format!("{host}:{port}"),
        }
    }
}

impl FromStr for Target {
    type Err = &'static str;

    /// From `origin:443` or `[::1]:443`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').ok_or("it needs a port")?;
        Self::new(host.trim_matches(['[', ']']), port)
    }
}
