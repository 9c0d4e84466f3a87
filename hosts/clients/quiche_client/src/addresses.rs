//! Tells when this host gains an address, as a phone's connectivity manager would.

use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::libc::{IFA_ADDRESS, RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR, RTM_NEWADDR};
use nix::sys::socket::{
    bind, recv, socket, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType,
};

/// The lengths of `nlmsghdr` and `ifaddrmsg`, which come before the attributes.
const HEADERS: usize = 16 + 8;

pub struct AddressWatch(OwnedFd);

impl AddressWatch {
    pub fn open() -> nix::Result<Self> {
        let netlink = socket(
            AddressFamily::Netlink,
            SockType::Raw,
            SockFlag::SOCK_NONBLOCK,
            SockProtocol::NetlinkRoute,
        )?;
        let groups = NetlinkAddr::new(0, (RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR) as u32);
        bind(netlink.as_raw_fd(), &groups)?;
        Ok(Self(netlink))
    }

    /// The newest address that has appeared since the last call.
    pub fn gained(&self) -> Option<IpAddr> {
        let mut message = [0; 4096];
        let mut newest = None;
        while let Ok(length) = recv(self.0.as_raw_fd(), &mut message, MsgFlags::empty()) {
            newest = new_address(&message[..length]).or(newest);
        }
        newest
    }
}

impl AsFd for AddressWatch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn new_address(message: &[u8]) -> Option<IpAddr> {
    let number = |at: usize| Some(u16::from_ne_bytes(*message.get(at..)?.first_chunk()?));
    if number(4)? != RTM_NEWADDR {
        return None;
    }
    let mut at = HEADERS;
    while number(at + 2)? != IFA_ADDRESS {
        at += usize::from(number(at)?).max(4).next_multiple_of(4);
    }
    let address = message.get(at + 4..at + usize::from(number(at)?))?;
    match address.first_chunk::<16>() {
        Some(long) => Some((*long).into()),
        None => Some((*address.first_chunk::<4>()?).into()),
    }
}
