//! The bytes of RFC 9297's capsules, and of RFC 9298's payloads in HTTP datagrams.

use octets::{varint_len, varint_parse_len, Octets, OctetsMut};

const DATAGRAM_CAPSULE: u64 = 0;
pub const UDP_CONTEXT: u64 = 0;
pub const MOST_PAYLOAD_BYTES: usize = 65_527;

/// The peer broke a rule for which the stream has to be aborted.
pub struct Malformed(pub &'static str);

/// A payload after these numbers.
fn framed(numbers: &[u64], payload: &[u8]) -> Vec<u8> {
    let length = numbers.iter().map(|each| varint_len(*each)).sum();
    let mut bytes = Vec::with_capacity(length + payload.len());
    bytes.resize(length, 0);
    let mut writer = OctetsMut::with_slice(&mut bytes);
    for number in numbers {
        writer.put_varint(*number).expect("there is room for each");
    }
    bytes.extend_from_slice(payload);
    bytes
}

pub fn datagram(stream: u64, payload: &[u8]) -> Vec<u8> {
    framed(&[stream / 4, UDP_CONTEXT], payload)
}

pub fn capsule(payload: &[u8]) -> Vec<u8> {
    framed(
        &[DATAGRAM_CAPSULE, 1 + payload.len() as u64, UDP_CONTEXT],
        payload,
    )
}

/// Finds the UDP payloads in a stream of capsules. It holds one payload at most.
#[derive(Default)]
pub struct Reader {
    held: Vec<u8>,
    to_skip: u64,
}

impl Reader {
    /// `found` gets None for a payload of another context.
    pub fn feed(
        &mut self,
        data: &[u8],
        mut found: impl FnMut(Option<&[u8]>),
    ) -> Result<(), Malformed> {
        self.held.extend_from_slice(data);
        let mut at = 0;
        loop {
            let skipped = self.to_skip.min((self.held.len() - at) as u64);
            self.to_skip -= skipped;
            at += skipped as usize;
            let mut rest = Octets::with_slice(&self.held[at..]);
            let (Ok(kind), Ok(length)) = (rest.get_varint(), rest.get_varint()) else {
                break;
            };
            let start = rest.off();
            if kind == DATAGRAM_CAPSULE {
                if rest.peek_u8().map_or(1, varint_parse_len) as u64 > length {
                    return Err(Malformed(
                        "a DATAGRAM capsule has no room for its context ID",
                    ));
                }
                let Ok(context) = rest.get_varint() else {
                    break;
                };
                let size = length - (rest.off() - start) as u64;
                if context != UDP_CONTEXT {
                    found(None);
                } else if size > MOST_PAYLOAD_BYTES as u64 {
                    return Err(Malformed("a UDP payload is longer than any can be"));
                } else if let Ok(payload) = rest.get_bytes(size as usize) {
                    found(Some(payload.buf()));
                } else {
                    break;
                }
            }
            (at, self.to_skip) = (at + start, length);
        }
        self.held.drain(..at);
        Ok(())
    }

    pub fn is_between_capsules(&self) -> bool {
        self.held.is_empty() && self.to_skip == 0
    }
}
