//! A connection over HTTP/1.1, 2 or 3. It is never opened again, and never falls back.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use http::{Request, Uri};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::rustls::pki_types::{pem::PemObject, CertificateDer};
use quinn::rustls::{self, client::Resumption};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::{Arguments, Result};

pub struct Connector {
    arguments: &'static Arguments,
    tls: Arc<rustls::ClientConfig>,
    quic: quinn::ClientConfig,
}

enum Sender {
    H1(Mutex<http1::SendRequest<Empty<Bytes>>>),
    H2(http2::SendRequest<Empty<Bytes>>),
    H3(h3::client::SendRequest<h3_quinn::OpenStreams, Bytes>),
}

pub struct Connection {
    url: &'static Uri,
    sender: Sender,
}

impl Connector {
    pub fn new(arguments: &'static Arguments) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&arguments.ca)?)?;
        #[expect(deprecated, reason = "pairs are matched on X25519")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![arguments.protocol.replace("h1", "http/1.1").into()];
        tls.resumption = Resumption::disabled();
        tls.key_log = Arc::new(rustls::KeyLogFile::new());
        let tls = Arc::new(tls);

        let mut transport = quinn::TransportConfig::default();
        // Probes of the path would be work for the server that TCP doesn't have.
        transport.max_idle_timeout(None).mtu_discovery_config(None);
        let mut quic = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls.clone())?));
        quic.transport_config(Arc::new(transport));
        Ok(Self {
            arguments,
            tls,
            quic,
        })
    }

    pub async fn connect(&self) -> Result<Connection> {
        let (url, address) = (&self.arguments.url, (self.arguments.address, 443).into());
        let host = url.host().ok_or("the URL has no host")?;
        if self.arguments.protocol == "h3" {
            let any: IpAddr = match self.arguments.address {
                IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
                IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
            };
            let endpoint = quinn::Endpoint::client((any, 0).into())?;
            let connecting = endpoint.connect_with(self.quic.clone(), address, host)?;
            let quic = h3_quinn::Connection::new(connecting.await?);
            let (mut driver, sender) = h3::client::builder().send_grease(false).build(quic).await?;
            tokio::spawn(async move { driver.wait_idle().await });
            return Ok(Connection {
                url,
                sender: Sender::H3(sender),
            });
        }
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        let connector = tokio_rustls::TlsConnector::from(self.tls.clone());
        let stream = connector.connect(host.try_into()?, tcp).await?;
        let sender = if self.arguments.protocol == "h1" {
            let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(driver);
            Sender::H1(Mutex::new(sender))
        } else if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
            let (sender, driver) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(driver);
            Sender::H2(sender)
        } else {
            return Err("the server does not offer h2".into());
        };
        Ok(Connection { url, sender })
    }
}

impl Connection {
    /// The response's status, and the length of its body.
    pub async fn get(&self) -> Result<(u16, usize)> {
        match &self.sender {
            Sender::H1(sender) => {
                let host = self.url.host().unwrap_or_default();
                let request = Request::get(self.url.path()).header("host", host);
                let mut sender = sender.lock().await;
                sender.ready().await?;
                read(sender.send_request(request.body(Empty::new())?).await?).await
            }
            Sender::H2(sender) => {
                let request = Request::get(self.url).body(Empty::new())?;
                read(sender.clone().send_request(request).await?).await
            }
            Sender::H3(sender) => {
                let mut stream = sender
                    .clone()
                    .send_request(Request::get(self.url).body(())?)
                    .await?;
                stream.finish().await?;
                let (status, mut length) = (stream.recv_response().await?.status(), 0);
                while let Some(data) = stream.recv_data().await? {
                    length += data.remaining();
                }
                Ok((status.as_u16(), length))
            }
        }
    }
}

async fn read(mut response: http::Response<hyper::body::Incoming>) -> Result<(u16, usize)> {
    let mut length = 0;
    while let Some(frame) = response.frame().await {
        length += frame?.data_ref().map_or(0, Bytes::len);
    }
    Ok((response.status().as_u16(), length))
}
