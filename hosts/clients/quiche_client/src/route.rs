//! The socket under the connection, and its moves to new addresses.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt::RcvBuf};
use quiche::Connection;

use crate::{random_bytes, random_id, Result, MAX_DATAGRAM};

/// So many packets of a connection or a path are answered at once: they carry its handshake.
const SETTLING_PACKETS: usize = 20;
/// The first four bits of an Initial packet.
const INITIAL: u8 = 0xc;
const ADDRESS_PATIENCE_MS: usize = 100;

/// When we validate a new path ourselves.
#[derive(PartialEq)]
enum Probe {
    AtOnce,
    OnceChallenged,
}

pub struct Route {
    pub socket: UdpSocket,
    pub peer: SocketAddr,
    /// The size to which the first datagrams are padded. Envoy sends none that is larger.
    pub opening_bytes: usize,
    /// The address by which quiche knows this path. It is the socket's, unless the path is reused.
    pub name: SocketAddr,
    /// The names of the paths that we have left, the oldest first.
    left: VecDeque<SocketAddr>,
    /// The socket of the last one, with its name. It is read for as long as its link lasts.
    pub previous: Option<(UdpSocket, SocketAddr)>,
    /// Whether quiche is to take every socket for one path. It never resends what it had sent on a
    /// path that it has left, so that a request's body would stop at the move.
    keeps_path: bool,
    /// The sequence number of the server's connection ID that the path uses.
    id: u64,
    at_move: Option<quiche::Stats>,
    owes_probe: bool,
    /// Datagrams that came to the newest socket of their time, in all and before the last move.
    received: usize,
    received_before: usize,
}

impl Route {
    pub fn open(peer: SocketAddr, keeps_path: bool) -> Result<Self> {
        let socket = open_socket(any_address(peer), peer)?;
        Ok(Self {
            name: socket.local_addr()?,
            socket,
            peer,
            opening_bytes: 0,
            left: VecDeque::new(),
            previous: None,
            keeps_path,
            id: 0,
            at_move: None,
            owes_probe: false,
            received: 0,
            received_before: 0,
        })
    }

    pub fn exists(&self) -> bool {
        let socket = UdpSocket::bind((any_address(self.peer), 0));
        socket.is_ok_and(|socket| socket.connect(self.peer).is_ok())
    }

    pub fn transmit(&self, quic: &mut Connection) -> Result<()> {
        let mut datagram = [0; MAX_DATAGRAM];
        loop {
            match quic.send(&mut datagram) {
                // What can't be sent, for want of a link or on the path that is gone, is lost.
                Ok((length, path)) if path.from == self.name => {
                    let is_opening = !quic.is_established() && datagram[0] >> 4 == INITIAL;
                    let padded = length.max(self.opening_bytes * usize::from(is_opening));
                    datagram[length..padded].fill(0);
                    drop(self.socket.send(&datagram[..padded]))
                }
                Ok(_) => (),
                Err(quiche::Error::Done) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn receive(&mut self, quic: &mut Connection, buffer: &mut [u8]) -> Result<()> {
        let previous = self.previous.iter().map(|(socket, name)| (socket, *name));
        for (socket, to) in previous.chain([(&self.socket, self.name)]) {
            let from = self.peer;
            while let Ok(length) = socket.recv(buffer) {
                self.received += usize::from(to == self.name);
                quic.recv(&mut buffer[..length], quiche::RecvInfo { from, to })?;
            }
        }
        Ok(())
    }

    pub fn is_settled(&self, quic: &Connection) -> bool {
        let before = self.at_move.as_ref().map_or(0, |stats| stats.recv);
        quic.stats().recv > before + SETTLING_PACKETS
    }

    /// Moves to an address that the host has gained, or sees the last move through. Tells whether
    /// it has opened a new socket.
    pub fn follow(&mut self, quic: &mut Connection, gained: Option<IpAddr>) -> Result<bool> {
        // The server needs a spare connection ID of ours for a new path.
        while quic.is_established() && quic.scids_left() > 0 {
            let id = random_id(quic.source_id().len())?;
            quic.new_scid(&id, u128::from_ne_bytes(random_bytes()?), false)?;
        }
        if let Some(address) = gained {
            self.move_to(quic, address, Probe::AtOnce)?;
            return Ok(true);
        }
        let Some(before) = &self.at_move else {
            return Ok(false);
        };
        let now = quic.stats();
        let is_challenged = now.path_challenge_rx_count > before.path_challenge_rx_count;
        // nginx 1.28 drops its PATH_CHALLENGE if its congestion window is full at the move, never
        // gets another one out, and gives the path up. After four packets its window has opened,
        // and a new port is a new path. Its answer to a probe of ours would fill the window again.
        let is_unchallenged = !is_challenged && self.received >= self.received_before + 4;
        // If our probes go unanswered, quiche returns to a path that is gone.
        let is_given_up = quic
            .path_stats()
            .any(|path| path.active && path.local_addr != self.name);
        if is_unchallenged || is_given_up {
            self.move_to(quic, self.socket.local_addr()?.ip(), Probe::OnceChallenged)?;
            return Ok(true);
        }
        if self.owes_probe && is_challenged {
            self.owes_probe = false;
            self.transmit(quic)?; // our answer, at which nginx starts with an empty window
            quic.probe_path(self.name, self.peer)?;
        }
        Ok(false)
    }

    fn move_to(&mut self, quic: &mut Connection, address: IpAddr, probe: Probe) -> Result<()> {
        let socket = open_once_usable(address, self.peer)?;
        self.previous = Some((std::mem::replace(&mut self.socket, socket), self.name));
        println!("migrated to {address}");
        if self.keeps_path {
            // quiche then takes the next connection ID for this path.
            self.id += u64::from(quic.retire_dcid(self.id).is_ok());
            return Ok(quic.send_ack_eliciting()?);
        }
        self.owes_probe = probe == Probe::OnceChallenged;
        // quiche gives the server's new connection IDs to the paths that we have left, and never
        // forgets those. So when none is spare, we take such a path with its unused ID.
        let reused = match quic.available_dcids() {
            0 => self.left.pop_front(),
            _ => None,
        };
        self.left.push_back(self.name);
        self.name = reused.unwrap_or(self.socket.local_addr()?);
        let moved = quic.migrate(self.name, self.peer);
        let id = moved.map_err(|error| format!("no connection ID is left for a move ({error})"))?;
        let old_id = std::mem::replace(&mut self.id, id);
        // Until it has validated the path itself, quiche pads every acknowledgement to 1200 bytes.
        // A reused path may count as failed, until it is probed.
        if probe == Probe::AtOnce || reused.is_some() {
            quic.probe_path(self.name, self.peer)?;
        }
        self.transmit(quic)?;
        // A PING, unlike a bare probe, moves the server's sending to the new path.
        quic.send_ack_eliciting()?;
        // The server then issues another, for the next move.
        let _ = quic.retire_dcid(old_id);
        self.at_move = Some(quic.stats());
        self.received_before = self.received;
        Ok(())
    }
}

pub fn any_address(peer: SocketAddr) -> IpAddr {
    match peer {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

/// Linux tells of an address a moment before it can be used.
fn open_once_usable(address: IpAddr, peer: SocketAddr) -> Result<UdpSocket> {
    for _ in 0..ADDRESS_PATIENCE_MS {
        if let Ok(socket) = open_socket(address, peer) {
            return Ok(socket);
        }
        sleep(Duration::from_millis(1));
    }
    open_socket(address, peer)
}

fn open_socket(address: IpAddr, peer: SocketAddr) -> Result<UdpSocket> {
    let socket = UdpSocket::bind((address, 0))?;
    socket.connect(peer)?;
    socket.set_nonblocking(true)?;
    setsockopt(&socket, RcvBuf, &(4 << 20))?;
    Ok(socket)
}
