//! Makes packages, and signed suites of them, in the layout of Debian's archive.

use std::fs;
use std::io::Write;
use std::num::NonZero;
use std::path::Path;

use pgp::composed::{CleartextSignedMessage, KeyType, SecretKeyParamsBuilder, SignedSecretKey};
use pgp::packet::{KeyFlags, SignatureConfig, SignatureType, Subpacket, SubpacketData};
use pgp::types::{ExpirationDuration, KeyDetails, Password, Tag, Timestamp};
use rand::{RngCore, thread_rng};
use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::{HIP, HIP_FILE};

pub const DATE: &str = "Wed, 01 Jan 2020 00:00:00 UTC";

/// A signing key, which was made a day ago.
pub struct Key {
    secret: SignedSecretKey,
}

impl Key {
    pub fn new() -> Self {
        let mut parameters = SecretKeyParamsBuilder::default();
        parameters.key_type(KeyType::Ed25519Legacy).can_sign(true).primary_user_id("Test archive".into());
        parameters.created_at(Timestamp::from_secs(Timestamp::now().as_secs() - 86_400));
        Self { secret: parameters.build().unwrap().generate(thread_rng()).unwrap() }
    }

    /// Ends the key's life a minute after it began.
    pub fn expire(&mut self) {
        let mut flags = KeyFlags::default();
        flags.set_sign(true);
        let lifetime = SubpacketData::KeyExpirationTime(ExpirationDuration::from_secs(NonZero::new(60).unwrap()));
        let config = self.config(SignatureType::CertPositive, vec![SubpacketData::KeyFlags(flags), lifetime]);
        let key = &self.secret.primary_key;
        let user = &mut self.secret.details.users[0];
        let signature = config.sign_certification(key, key.public_key(), &Password::empty(), Tag::UserId, &user.id);
        user.signatures = vec![signature.unwrap()];
    }

    pub fn revoke(&mut self) {
        let key = &self.secret.primary_key;
        let config = self.config(SignatureType::KeyRevocation, Vec::new());
        let signature = config.sign_key(key, &Password::empty(), key.public_key()).unwrap();
        self.secret.details.revocation_signatures.push(signature);
    }

    fn config(&self, kind: SignatureType, mut data: Vec<SubpacketData>) -> SignatureConfig {
        let key = &self.secret.primary_key;
        data.push(SubpacketData::SignatureCreationTime(Timestamp::now()));
        data.push(SubpacketData::IssuerFingerprint(key.fingerprint()));
        let mut config = SignatureConfig::from_key(thread_rng(), key, kind).unwrap();
        config.hashed_subpackets = data.into_iter().map(|data| Subpacket::regular(data).unwrap()).collect();
        config
    }

    /// The public key.
    pub fn armoured(&self) -> String {
        self.secret.to_public_key().to_armored_string(Default::default()).unwrap()
    }

    fn sign(&self, text: &str) -> String {
        let message = CleartextSignedMessage::sign(thread_rng(), text, &self.secret.primary_key, &Password::empty());
        message.unwrap().to_armored_string(Default::default()).unwrap()
    }
}

/// A package.
#[derive(Clone)]
pub struct Deb {
    name: String,
    version: String,
    pub depends: String,
    /// The extension of its `data.tar`.
    pub compression: &'static str,
    tar: Vec<u8>,
}

impl Deb {
    pub fn new(name: &str, version: &str) -> Self {
        Self { name: name.into(), version: version.into(), depends: String::new(), compression: ".xz", tar: Vec::new() }
    }

    pub fn hip(version: &str) -> Self {
        Self::new(HIP, version).file(HIP_FILE, version.as_bytes())
    }

    /// A package whose file `NAME` has `len` random bytes. It is not compressed.
    pub fn large(name: &str, len: usize) -> Self {
        let mut bytes = vec![0; len];
        thread_rng().fill_bytes(&mut bytes);
        Self { compression: "", ..Self::new(name, "1") }.file(name, &bytes)
    }

    pub fn depending_on(self, depends: &str) -> Self {
        Self { depends: depends.into(), ..self }
    }

    pub fn file(self, path: &str, bytes: &[u8]) -> Self {
        self.entry(EntryType::Regular, path, "", bytes)
    }

    pub fn symlink(self, path: &str, destination: &str) -> Self {
        self.entry(EntryType::Symlink, path, destination, &[])
    }

    pub fn hard_link(self, path: &str, original: &str) -> Self {
        self.entry(EntryType::Link, path, original, &[])
    }

    /// The names go straight into the header, since `tar`'s setters refuse those that point outside.
    pub fn entry(mut self, kind: EntryType, path: &str, link: &str, bytes: &[u8]) -> Self {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_size(bytes.len() as u64);
        header.set_mode(0o755);
        header.set_mtime(0);
        header.set_cksum();
        self.tar.extend([header.as_bytes(), bytes].concat());
        self.tar.resize(self.tar.len().next_multiple_of(512), 0);
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let data = compress(self.compression, &[&self.tar[..], &[0; 1024]].concat());
        let mut archive = ar::Builder::new(Vec::new());
        for (name, bytes) in [("debian-binary".into(), &b"2.0\n"[..]), (format!("data.tar{}", self.compression), &data)]
        {
            archive.append(&ar::Header::new(name.into_bytes(), bytes.len() as u64), bytes).unwrap();
        }
        archive.into_inner().unwrap()
    }
}

fn compress(extension: &str, bytes: &[u8]) -> Vec<u8> {
    match extension {
        ".xz" => liblzma::encode_all(bytes, 0).unwrap(),
        ".zst" => ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest),
        ".gz" => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        }
        _ => bytes.to_vec(),
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Suite {
    name: &'static str,
    debs: Vec<Deb>,
    /// A text to replace in `Packages` and in `InRelease` before they are hashed and signed, and its replacement.
    edit: Option<(&'static str, &'static str)>,
}

impl Suite {
    pub fn new(name: &'static str, debs: impl IntoIterator<Item = Deb>) -> Self {
        Self { name, debs: debs.into_iter().collect(), edit: None }
    }

    pub fn replacing(self, old: &'static str, new: &'static str) -> Self {
        Self { edit: Some((old, new)), ..self }
    }

    /// Adds the suite to an archive, with each package at `pool/NAME_VERSION.deb`.
    pub fn write(&self, archive: &Path, key: &Key) {
        let edited = |text: &str| self.edit.map_or(text.to_owned(), |(old, new)| text.replace(old, new));
        let write = |path: &str, bytes: &[u8]| {
            fs::create_dir_all(archive.join(path).parent().unwrap()).unwrap();
            fs::write(archive.join(path), bytes).unwrap();
        };

        let mut packages = String::new();
        for deb @ Deb { name, version, depends, .. } in &self.debs {
            let bytes = deb.bytes();
            let path = format!("pool/{name}_{version}.deb");
            write(&path, &bytes);
            packages += &format!("Package: {name}\nVersion: {version}\nArchitecture: amd64\nDepends: {depends}\n");
            packages += &format!("Filename: {path}\nSize: {}\nSHA256: {}\n\n", bytes.len(), sha256(&bytes));
        }

        let name = self.name;
        let index = compress(".xz", edited(&packages).as_bytes());
        write(&format!("dists/{name}/main/binary-amd64/Packages.xz"), &index);
        let release = format!(
            "Origin: Test\nSuite: {name}\nDate: {DATE}\nValid-Until: Thu, 01 Jan 2099 00:00:00 UTC\n\
             Acquire-By-Hash: yes\nSHA256:\n {} {} main/binary-amd64/Packages.xz\n",
            sha256(&index),
            index.len()
        );
        write(&format!("dists/{name}/InRelease"), key.sign(&edited(&release)).as_bytes());
    }
}
