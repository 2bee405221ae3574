//! Copies files from a mirror, over HTTP or from a folder. A transfer that breaks off is resumed a few times.
//!
//! Nothing here is trusted: the callers check what arrives against a signature or a checksum.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Uri;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::apt_files::AptFiles;
use super::mirror::Mirror;

const ATTEMPTS: u32 = 5;
/// The pause before the second attempt. Each later pause is twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// How long a server may stay silent, unless apt's settings say otherwise.
const SILENCE_SECONDS: u16 = 60;
/// The characters to escape in a path. They include `+`, which some servers take for a blank.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Debug)]
pub enum Failure {
    /// The mirror says that it has no such file.
    Absent,
    /// The mirror answers with another HTTP status of failure.
    Status(u16),
    /// The mirror cannot be reached, or the transfer broke off.
    Connection(String),
    /// What arrived cannot be written.
    Write(io::Error),
}

impl Failure {
    fn may_pass(&self) -> bool {
        matches!(self, Self::Connection(_) | Self::Status(408 | 429 | 500..))
    }

    fn connection(cause: impl fmt::Display) -> Self {
        Self::Connection(cause.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Absent => write!(f, "the mirror has no such file"),
            Self::Status(status) => write!(f, "the mirror answers with HTTP status {status}"),
            Self::Connection(cause) => write!(f, "the transfer failed {ATTEMPTS} times, at last with: {cause}"),
            Self::Write(error) => write!(f, "cannot write to the cache: {error}"),
        }
    }
}

impl std::error::Error for Failure {}

/// The size of a file to copy.
#[derive(Clone, Copy)]
pub enum Size {
    Exactly(u64),
    AtMost(u64),
}

pub struct Client {
    pub mirror: Mirror,
    agent: Agent,
}

impl Client {
    pub fn new(mirror: Mirror, apt: &AptFiles) -> Result<Self> {
        let seconds = apt.setting("Acquire::http::Timeout").and_then(|text| text.parse().ok());
        let silence = Some(Duration::from_secs(seconds.unwrap_or(SILENCE_SECONDS).max(1).into()));
        let config = Agent::config_builder()
            .user_agent(concat!("cargo-redroc/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .proxy(proxy(&mirror, apt)?)
            .tls_config(tls_config(apt)?)
            .timeout_resolve(silence)
            .timeout_connect(silence)
            .timeout_per_read(silence)
            .timeout_per_write(silence)
            .build();
        Ok(Self { mirror, agent: config.new_agent() })
    }

    /// Reads a file into memory. What lies beyond its size is left out.
    pub fn read(&self, path: &str, size: Size) -> Result<Vec<u8>, Failure> {
        let mut buffer = io::Cursor::new(Vec::new());
        self.copy(path, size, &mut buffer, &|_| {})?;
        let len = buffer.position() as usize;
        let mut bytes = buffer.into_inner();
        bytes.truncate(len);
        Ok(bytes)
    }

    /// Copies the part of a file that lies beyond the position of `to`, and reports each new position.
    pub fn copy(
        &self,
        path: &str,
        size: Size,
        to: &mut (impl Write + Seek),
        report: &dyn Fn(u64),
    ) -> Result<(), Failure> {
        let mut attempts = 1;
        loop {
            match self.attempt(path, size, to, report) {
                Err(failure) if failure.may_pass() && attempts < ATTEMPTS => {}
                outcome => return outcome,
            }
            std::thread::sleep(FIRST_PAUSE * (1 << (attempts - 1)));
            attempts += 1;
        }
    }

    fn attempt(
        &self,
        path: &str,
        size: Size,
        to: &mut (impl Write + Seek),
        report: &dyn Fn(u64),
    ) -> Result<(), Failure> {
        let (Size::Exactly(limit) | Size::AtMost(limit)) = size;
        let (body, mut position) = self.open(path, to.stream_position().map_err(Failure::Write)?)?;
        to.seek(SeekFrom::Start(position)).map_err(Failure::Write)?;

        let mut body = body.take(limit.saturating_sub(position));
        let mut buffer = vec![0; 256 << 10];
        loop {
            let count = body.read(&mut buffer).map_err(Failure::connection)?;
            if count == 0 {
                break;
            }
            to.write_all(&buffer[..count]).map_err(Failure::Write)?;
            position += count as u64;
            report(position);
        }
        if matches!(size, Size::Exactly(_)) && position < limit {
            return Err(Failure::connection(format_args!("the file ends after {position} of its {limit} bytes")));
        }
        Ok(())
    }

    /// Asks for a file from `offset` on. Returns its bytes and where they start: at 0 if the server cannot resume.
    fn open(&self, path: &str, offset: u64) -> Result<(Box<dyn Read>, u64), Failure> {
        if let Some(folder) = self.mirror.folder() {
            return match File::open(folder.join(path)) {
                Ok(file) => Ok((Box::new(file), 0)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Failure::Absent),
                Err(error) => Err(Failure::connection(error)),
            };
        }

        let mut request = self.agent.get(format!("{}/{}", self.mirror.url, utf8_percent_encode(path, ESCAPED)));
        if let Some(credentials) = &self.mirror.credentials {
            request = request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(credentials)));
        }
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        let response = request.call().map_err(Failure::connection)?;
        let range = response.headers().get("Content-Range").map(|range| range.as_bytes()).unwrap_or_default();
        let start = match response.status().as_u16() {
            200 => 0,
            206 if range.starts_with(format!("bytes {offset}-").as_bytes()) => offset,
            206 | 416 if offset > 0 => return self.open(path, 0),
            404 | 410 => return Err(Failure::Absent),
            status => return Err(Failure::Status(status)),
        };
        Ok((Box::new(response.into_body().into_reader()), start))
    }
}

/// The proxy for a mirror. As in apt, its settings come before the variables, and HTTPS falls back on HTTP's proxy.
fn proxy(mirror: &Mirror, apt: &AptFiles) -> Result<Option<Proxy>> {
    if mirror.folder().is_some() {
        return Ok(None);
    }
    let uri: Uri = mirror.url.parse().with_context(|| format!("the mirror `{}` is not a URL", mirror.url))?;
    let host = uri.host().unwrap_or_default();
    let schemes = [uri.scheme_str().unwrap_or_default(), "http"];
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_ascii_uppercase()];
        spellings.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
    };

    let covers_host = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*" || host == domain || host.ends_with(&format!(".{domain}"))
    };
    if variable("no_proxy").is_some_and(|list| list.split(',').any(covers_host)) {
        return Ok(None);
    }

    let setting = |end: &str| schemes.iter().find_map(|scheme| apt.setting(&format!("Acquire::{scheme}::Proxy{end}")));
    let from_apt = setting(&format!("::{host}")).or_else(|| setting("")).map(str::to_owned);
    let from_variables = || schemes.iter().chain(&["all"]).find_map(|scheme| variable(&format!("{scheme}_proxy")));
    match from_apt.or_else(from_variables).as_deref() {
        None | Some("DIRECT" | "false") => Ok(None),
        // The message leaves the URL out, since it may hold a password.
        Some(url) => Proxy::new(url).map(Some).map_err(|_| anyhow!("the proxy for {host} is not a URL")),
    }
}

/// Trusts the machine's certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`, and any that apt is told to.
fn tls_config(apt: &AptFiles) -> Result<TlsConfig> {
    let native = rustls_native_certs::load_native_certs().certs;
    let mut roots: Vec<_> = native.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    if let Some(pem) = apt.setting("Acquire::https::CaInfo").and_then(|file| fs::read(file).ok()) {
        for item in ureq::tls::parse_pem(&pem) {
            if let PemItem::Certificate(root) = item.context("the file of apt's Acquire::https::CaInfo is damaged")? {
                roots.push(root);
            }
        }
    }
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but signatures are what protects packages")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    Ok(builder.root_certs(RootCerts::new_with_certs(&roots)).build())
}
