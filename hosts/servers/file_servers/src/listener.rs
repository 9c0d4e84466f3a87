//! The socket of a server on quiche, and its connections. Only those with news cost any time.

use std::collections::{BTreeSet, HashMap};
use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use nix::sys::socket::{setsockopt, sockopt::UdpGsoSegment};
use quiche::{Connection, ConnectionId, SendInfo};

use crate::Result;

/// Datagrams that are read at a time, so that acknowledgements go out even under a flood.
const READ_BATCH: usize = 32;
/// With packets of at most 1500 bytes, this stays within a UDP datagram.
const SEND_BATCH: usize = 40;

fn random_bytes() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

pub struct Peer<State> {
    pub quic: Connection,
    pub state: State,
    /// Nothing is sent before then, so that an acknowledgement can join a later packet.
    pub quiet_until: Option<Instant>,
    ids: Vec<ConnectionId<'static>>,
    due: Option<Instant>,
    /// A packet that quiche's pacer wants sent later.
    held: Option<(Vec<u8>, SendInfo)>,
}

pub struct Listener<State> {
    pub socket: UdpSocket,
    pub peers: HashMap<u64, Peer<State>>,
    /// The peers that have work to do.
    pub ready: BTreeSet<u64>,
    pub id_bytes: usize,
    pub most_peers: usize,
    pub offloads: bool,
    address: SocketAddr,
    config: quiche::Config,
    by_id: HashMap<ConnectionId<'static>, u64>,
    timers: BTreeSet<(Instant, u64)>,
    accepted: u64,
    buffer: Vec<u8>,
    batch: Batch,
}

impl<State: Default> Listener<State> {
    pub fn new(socket: UdpSocket, config: quiche::Config) -> Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            peers: HashMap::new(),
            ready: BTreeSet::new(),
            id_bytes: 16,
            most_peers: usize::MAX,
            offloads: false,
            config,
            by_id: HashMap::new(),
            timers: BTreeSet::new(),
            accepted: 0,
            buffer: vec![0; 65536],
            batch: Batch::default(),
        })
    }

    /// How long it may sleep if nothing arrives.
    pub fn patience(&self) -> Option<Duration> {
        let (at, _) = self.timers.first()?;
        Some(at.saturating_duration_since(Instant::now()))
    }

    /// `greet` sees each new connection before its first packet.
    pub fn receive(&mut self, greet: impl Fn(&mut Connection)) -> Result<()> {
        for _ in 0..READ_BATCH {
            let Ok((length, from)) = self.socket.recv_from(&mut self.buffer) else {
                break;
            };
            let Some(key) = self.owner(length, from, &greet)? else {
                continue;
            };
            if let Some(peer) = self.peers.get_mut(&key) {
                let path = quiche::RecvInfo {
                    from,
                    to: self.address,
                };
                // A bad packet closes its connection, and no other.
                let _ = peer.quic.recv(&mut self.buffer[..length], path);
                self.ready.insert(key);
            }
        }
        Ok(())
    }

    fn owner(
        &mut self,
        length: usize,
        from: SocketAddr,
        greet: impl Fn(&mut Connection),
    ) -> Result<Option<u64>> {
        let Ok(header) = quiche::Header::from_slice(&mut self.buffer[..length], self.id_bytes)
        else {
            return Ok(None);
        };
        let first_id = header.dcid.into_owned();
        let is_opening = header.version != 0 && length >= quiche::MIN_CLIENT_INITIAL_LEN;
        if self.by_id.contains_key(&first_id) || !is_opening {
            return Ok(self.by_id.get(&first_id).copied());
        }
        if !quiche::version_is_supported(header.version) {
            let mut offer = [0; 600];
            let length = quiche::negotiate_version(&header.scid, &first_id, &mut offer)?;
            drop(self.socket.send_to(&offer[..length], from));
            return Ok(None);
        }
        if header.ty != quiche::Type::Initial || self.peers.len() >= self.most_peers {
            return Ok(None);
        }
        let own_id = ConnectionId::from_vec(random_bytes()?[..self.id_bytes].to_vec());
        let mut quic = quiche::accept(&own_id, None, self.address, from, &mut self.config)?;
        greet(&mut quic);
        self.accepted += 1;
        let ids = vec![first_id, own_id];
        self.by_id
            .extend(ids.iter().map(|id| (id.clone(), self.accepted)));
        let peer = Peer {
            quic,
            state: State::default(),
            quiet_until: None,
            ids,
            due: None,
            held: None,
        };
        self.peers.insert(self.accepted, peer);
        Ok(Some(self.accepted))
    }

    /// Lets each peer with news or a timer `work`, and sends its packets. Returns those peers.
    pub fn serve(
        &mut self,
        mut work: impl FnMut(&mut Peer<State>) -> Result<()>,
    ) -> Result<BTreeSet<u64>> {
        let expired = self.timers.range(..=(Instant::now(), u64::MAX));
        self.ready.extend(expired.map(|(_, key)| key));
        let served = std::mem::take(&mut self.ready);
        for &key in &served {
            let Some(peer) = self.peers.get_mut(&key) else {
                continue;
            };
            peer.quic.on_timeout();
            // The client needs a spare connection ID of ours for each new path.
            while peer.quic.is_established() && peer.quic.scids_left() > 0 {
                let id = ConnectionId::from_vec(random_bytes()?[..self.id_bytes].to_vec());
                if peer
                    .quic
                    .new_scid(&id, u128::from_ne_bytes(random_bytes()?), false)
                    .is_err()
                {
                    break;
                }
                self.by_id.insert(id.clone(), key);
                peer.ids.push(id);
            }
            while let Some(id) = peer.quic.retired_scid_next() {
                self.by_id.remove(&id);
                peer.ids.retain(|each| *each != id);
            }
            if let Err(error) = work(peer) {
                eprintln!("{error}");
                let _ = peer.quic.close(false, 1, b"");
            }
            self.transmit(key);
            self.set_timer(key);
        }
        Ok(served)
    }

    fn transmit(&mut self, key: u64) {
        let Some(peer) = self.peers.get_mut(&key) else {
            return;
        };
        peer.quiet_until.take_if(|at| *at <= Instant::now());
        let most = if self.offloads { SEND_BATCH } else { 1 };
        if let Some((packet, info)) = peer.held.take_if(|(_, info)| info.at <= Instant::now()) {
            self.batch.add(&self.socket, &packet, info.to, most);
        }
        while peer.held.is_none() && peer.quiet_until.is_none() {
            let Ok((length, info)) = peer.quic.send(&mut self.buffer) else {
                break;
            };
            if info.at > Instant::now() {
                peer.held = Some((self.buffer[..length].to_vec(), info));
            } else {
                self.batch
                    .add(&self.socket, &self.buffer[..length], info.to, most);
            }
        }
        self.batch.send(&self.socket);
    }

    fn set_timer(&mut self, key: u64) {
        let Some(peer) = self.peers.get_mut(&key) else {
            return;
        };
        if let Some(at) = peer.due.take() {
            self.timers.remove(&(at, key));
        }
        if peer.quic.is_closed() {
            peer.ids.iter().for_each(|id| _ = self.by_id.remove(id));
            self.peers.remove(&key);
            return;
        }
        let paced = peer.held.as_ref().map(|(_, info)| info.at);
        peer.due = [paced, peer.quiet_until, peer.quic.timeout_instant()]
            .into_iter()
            .flatten()
            .min();
        self.timers.extend(peer.due.map(|at| (at, key)));
    }
}

/// Packets for one system call (UDP GSO). They have one size, but the last may be shorter.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    size: usize,
    to: Option<SocketAddr>,
    /// At which the socket cuts what it is given, or 0.
    cut_at: usize,
}

impl Batch {
    fn add(&mut self, socket: &UdpSocket, packet: &[u8], to: SocketAddr, most: usize) {
        if self.to != Some(to) || packet.len() > self.size {
            self.send(socket);
            (self.to, self.size) = (Some(to), packet.len());
        }
        self.bytes.extend_from_slice(packet);
        if packet.len() < self.size || self.bytes.len() >= most * self.size {
            self.send(socket);
        }
    }

    fn send(&mut self, socket: &UdpSocket) {
        let Some(to) = self.to.take() else {
            return;
        };
        let is_cut_wrongly = match self.bytes.len() > self.size {
            true => self.cut_at != self.size,
            false => (1..self.size).contains(&self.cut_at),
        };
        if is_cut_wrongly && setsockopt(socket, UdpGsoSegment, &(self.size as i32)).is_ok() {
            self.cut_at = self.size;
        }
        drop(socket.send_to(&self.bytes, to)); // without a path, it is lost
        self.bytes.clear();
    }
}
