//! UDP sockets, and waiting for them.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{ppoll, PollFd, PollFlags};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use nix::sys::socket::{setsockopt, sockopt};
use nix::{getsockopt_impl, libc, setsockopt_impl, sockopt_impl};

sockopt_impl!(
    MtuDiscovery,
    Both,
    libc::IPPROTO_IP,
    libc::IP_MTU_DISCOVER,
    libc::c_int
);

/// It never fragments, and leaves the ECN bits at Not-ECT.
pub fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    setsockopt(&socket, sockopt::RcvBuf, &(4 << 20))?;
    setsockopt(&socket, MtuDiscovery, &libc::IP_PMTUDISC_DO)?;
    if address.is_ipv6() {
        setsockopt(&socket, sockopt::Ipv6DontFrag, &true)?;
    }
    Ok(socket)
}

/// SIGTERM, as something to wait for.
pub struct Stop(SignalFd);

impl Stop {
    pub fn open() -> nix::Result<Self> {
        let signals = SigSet::from(Signal::SIGTERM);
        signals.thread_block()?;
        Ok(Self(SignalFd::new(&signals)?))
    }

    /// Which of the inputs are readable, or None once the program is to stop.
    pub fn wait<'a>(
        &'a self,
        inputs: impl Iterator<Item = BorrowedFd<'a>>,
        patience: Option<Duration>,
    ) -> nix::Result<Option<Vec<bool>>> {
        let inputs = inputs.chain([self.0.as_fd()]);
        let mut inputs: Vec<_> = inputs
            .map(|each| PollFd::new(each, PollFlags::POLLIN))
            .collect();
        ppoll(&mut inputs, patience.map(Into::into), None)?;
        let mut readable: Vec<_> = inputs.iter().map(|each| each.any() == Some(true)).collect();
        Ok((readable.pop() != Some(true)).then_some(readable))
    }
}
