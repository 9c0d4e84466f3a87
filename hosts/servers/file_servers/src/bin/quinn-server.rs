//! A file server on quinn and h3.

use std::future::{poll_fn, Future};
use std::pin::{pin, Pin};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use clap::Parser;
use file_servers::{AccessLog, Arguments, Controller, Result, IDLE_TIMEOUT_MS, RECEIVED_HEADER};
use quinn::congestion::{BbrConfig, ControllerFactory, CubicConfig, NewRenoConfig};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::rustls::crypto::{ring, CryptoProvider};
use quinn::rustls::pki_types::{pem::PemObject, CertificateDer, PrivateKeyDer};
use quinn::{rustls, Endpoint, Incoming, ServerConfig, TransportConfig, VarInt};

const FIRST_PACKET_BYTES: u16 = 1200;
/// rustls remembers 256, which are fewer than a trial's returning visitors.
const SESSIONS: usize = 16_384;

fn controller(arguments: &Arguments) -> Arc<dyn ControllerFactory + Send + Sync> {
    let packet_bytes = u64::from(arguments.packet_bytes.unwrap_or(FIRST_PACKET_BYTES));
    // quinn's default is ten packets of 1200 bytes, and stays that however large they are.
    let usual = arguments.packet_bytes.map(|_| 10);
    // The three have the same method, but no trait for it.
    macro_rules! configured {
        ($kind:ty, $packets:expr) => {{
            let mut config = <$kind>::default();
            if let Some(packets) = $packets {
                config.initial_window(u64::from(packets) * packet_bytes);
            }
            Arc::new(config)
        }};
    }
    match arguments.cc {
        Controller::Cubic => configured!(CubicConfig, arguments.initial_window.or(usual)),
        Controller::Reno => configured!(NewRenoConfig, arguments.initial_window.or(usual)),
        Controller::Bbr => configured!(BbrConfig, arguments.initial_window),
    }
}

fn configure(arguments: &Arguments) -> Result<ServerConfig> {
    // ring's own order would ask most clients for a second hello, which costs a round trip.
    #[expect(deprecated, reason = "pairs are matched on X25519")]
    let provider = Arc::new(CryptoProvider {
        kx_groups: vec![ring::kx_group::X25519, ring::kx_group::SECP256R1],
        ..ring::default_provider()
    });
    let mut tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(&arguments.certificate)?],
            PrivateKeyDer::from_pem_file(&arguments.key)?,
        )?;
    tls.alpn_protocols = vec![b"h3".to_vec()];
    tls.max_early_data_size = u32::MAX;
    tls.session_storage = rustls::server::ServerSessionMemoryCache::new(SESSIONS);

    let mut transport = TransportConfig::default();
    transport.congestion_controller_factory(controller(arguments));
    transport.max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()));
    transport.enable_segmentation_offload(arguments.offload);
    if let Some(bytes) = arguments.packet_bytes {
        transport.initial_mtu(bytes).mtu_discovery_config(None);
    }
    if let Some(bytes) = arguments.buffer_bytes {
        transport.send_window(bytes);
        if arguments.bodies.is_some() {
            transport.stream_receive_window(VarInt::from_u64(bytes)?);
        }
    }
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config.transport_config(Arc::new(transport));
    Ok(config)
}

async fn respond(
    arguments: &Arguments,
    log: &AccessLog,
    request: h3::server::RequestResolver<h3_quinn::Connection, Bytes>,
) -> Result<()> {
    let (request, mut stream) = request.resolve_request().await?;
    let mut request = arguments.begin(request.uri().path_and_query().map_or("", |e| e.as_str()));
    while let Some(mut data) = stream.recv_data().await? {
        request.add(&data.copy_to_bytes(data.remaining()))?;
    }
    let received = request.received;
    let (status, body) = arguments.answer(request, log)?;
    let mut response = http::Response::builder()
        .status(status)
        .header("content-length", body.len());
    if received > 0 {
        response = response.header(RECEIVED_HEADER, received);
    }
    stream.send_response(response.body(())?).await?;
    stream.send_data(body.into()).await?;
    Ok(stream.finish().await?)
}

async fn converse(
    arguments: &'static Arguments,
    log: &'static AccessLog,
    incoming: Incoming,
) -> Result<()> {
    // After the client's whole hello, which says how many streams we may open. But before the
    // handshake's end, or a request in 0-RTT would gain nothing.
    let mut connecting = incoming.accept()?;
    connecting.handshake_data().await?;
    let (quic, handshake) = connecting.into_0rtt().or(Err("no early data"))?;
    let mut opening = pin!(h3::server::Connection::new(h3_quinn::Connection::new(quic)));
    let mut handshake = Some(handshake);
    // After a second hello quinn doesn't wake what waits for a stream, so the handshake's end does.
    let mut http = poll_fn(|context| {
        handshake.take_if(|each| Pin::new(each).poll(context).is_ready());
        opening.as_mut().poll(context)
    })
    .await?;
    while let Some(request) = http.accept().await? {
        tokio::spawn(respond(arguments, log, request));
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: &Arguments = Box::leak(Box::new(Arguments::parse()));
    let log: &AccessLog = Box::leak(Box::new(AccessLog::open()?));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        let endpoint = Endpoint::server(configure(arguments)?, arguments.address())?;
        while let Some(incoming) = endpoint.accept().await {
            tokio::spawn(converse(arguments, log, incoming));
        }
        Ok(())
    })
}
