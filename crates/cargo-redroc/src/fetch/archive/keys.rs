//! Checks the OpenPGP signatures on a suite's `InRelease` file.
//!
//! `debian-archive-keyring.pgp`, beside this file, is public key data. It is the file of that name from version 2025.1
//! of Debian's package `debian-archive-keyring`, unchanged. `docs/fetching.md` lists its fingerprints. To renew it, run
//! `cargo redroc fetch --deb debian-archive-keyring`, and copy the file from `usr/share/keyrings` in that root.

use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use pgp::composed::{CleartextSignedMessage, Deserializable, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{ExpirationDuration, KeyDetails, Tag, Timestamp};

const EMBEDDED: &[u8] = include_bytes!("debian-archive-keyring.pgp");
/// Where Debian's package installs the same keys, which the machine's updates keep current.
const INSTALLED: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// Names further files of keys to trust, with colons between them.
const KEYRING_VARIABLE: &str = "REDROC_KEYRING";

/// The trusted keys. Each is a *primary key*, which may have *subkeys* that sign for it.
pub struct Keyring {
    keys: Vec<SignedPublicKey>,
}

impl Keyring {
    pub fn load() -> Result<Self> {
        let mut keys = parse_keys(EMBEDDED)?;
        keys.extend(fs::read(INSTALLED).ok().and_then(|bytes| parse_keys(&bytes).ok()).unwrap_or_default());
        let files = env::var_os(KEYRING_VARIABLE).unwrap_or_default();
        for file in env::split_paths(&files).filter(|file| !file.as_os_str().is_empty()) {
            let more = fs::read(&file).map_err(Into::into).and_then(|bytes| parse_keys(&bytes));
            keys.extend(
                more.with_context(|| format!("cannot read the keys in {} ({KEYRING_VARIABLE})", file.display()))?,
            );
        }
        Ok(Self { keys })
    }

    /// Returns the text that was signed. One signature must be acceptable, and none by a trusted key may be wrong.
    pub fn verify(&self, file: &[u8]) -> Result<String> {
        let Ok((message, _)) = CleartextSignedMessage::from_armor(file) else {
            bail!("it has no readable OpenPGP signature");
        };
        let text = message.signed_text();
        let mut is_accepted = false;
        let mut objection = None;
        for signature in message.signatures() {
            // The keyrings may hold several copies of a key. One renewed copy is enough, and so is one revoked copy.
            let mut copies = Vec::new();
            for key in &self.keys {
                let subkey = key.public_subkeys.iter().find(|subkey| is_issuer(signature, &subkey.key));
                let verified = match subkey {
                    Some(subkey) => signature.verify(&subkey.key, text.as_bytes()),
                    None if is_issuer(signature, &key.primary_key) => {
                        signature.verify(&key.primary_key, text.as_bytes())
                    }
                    None => continue,
                };
                ensure!(verified.is_ok(), "it has a bad signature by key {:X}", key.fingerprint());
                copies.push(Signer { key, subkey });
            }
            let Some(signer) = copies.first() else { continue };
            let problem = if copies.iter().any(Signer::is_revoked) {
                "that key is revoked"
            } else if !copies.iter().any(Signer::may_sign_now) {
                "that key has expired, or is not for signing"
            } else if !has_strong_hash(signature) {
                "the signature has a weak hash"
            } else if signature.created().is_none_or(|made| has_ended(made, signature.signature_expiration_time())) {
                "the signature has expired"
            } else {
                is_accepted = true;
                continue;
            };
            objection = Some(format!("it is signed by key {:X}, but {problem}", signer.key.fingerprint()));
        }
        if !is_accepted {
            let objection = objection.unwrap_or_else(|| "it has no signature by a trusted key".into());
            bail!("{objection}. If Debian has new keys, name their file in {KEYRING_VARIABLE}");
        }
        Ok(text.replace("\r\n", "\n"))
    }
}

/// The key that made a signature.
struct Signer<'a> {
    key: &'a SignedPublicKey,
    /// `None` if the primary key signed.
    subkey: Option<&'a SignedPublicSubKey>,
}

impl Signer<'_> {
    fn is_revoked(&self) -> bool {
        let revokes_subkey = |signature: &Signature| signature.typ() == Some(SignatureType::SubkeyRevocation);
        !self.key.details.revocation_signatures.is_empty()
            || self.subkey.is_some_and(|subkey| subkey.signatures.iter().any(revokes_subkey))
    }

    /// A key's lifetime and purposes are in the latest signature that the primary key made on it.
    fn may_sign_now(&self) -> bool {
        let primary = &self.key.primary_key;
        let on_users = self.key.details.users.iter().flat_map(|user| {
            let is_own =
                |signature: &&Signature| signature.verify_certification(primary, Tag::UserId, &user.id).is_ok();
            user.signatures.iter().filter(is_own)
        });
        let on_key =
            self.key.details.direct_signatures.iter().filter(|signature| signature.verify_key(primary).is_ok());
        let Some(latest) = latest_of(on_users).or_else(|| latest_of(on_key)) else { return false };
        if has_ended(primary.created_at(), latest.key_expiration_time()) {
            return false;
        }

        let Some(subkey) = self.subkey else { return latest.key_flags().sign() };
        let allows = |binding: &Signature| {
            binding.key_flags().sign() && !has_ended(subkey.key.created_at(), binding.key_expiration_time())
        };
        subkey.verify_bindings(primary).is_ok() && latest_of(subkey.signatures.iter()).is_some_and(allows)
    }
}

/// Parses keys in binary form or in ASCII armour.
fn parse_keys(bytes: &[u8]) -> Result<Vec<SignedPublicKey>> {
    let keys: Vec<_> = SignedPublicKey::from_reader_many(bytes)?.0.collect::<Result<_, _>>()?;
    ensure!(!keys.is_empty(), "it holds no OpenPGP public key");
    Ok(keys)
}

fn is_issuer(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn has_strong_hash(signature: &Signature) -> bool {
    use HashAlgorithm::{Sha3_256, Sha3_512, Sha256, Sha384, Sha512};
    matches!(signature.hash_alg(), Some(Sha256 | Sha384 | Sha512 | Sha3_256 | Sha3_512))
}

fn latest_of<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(Timestamp::as_secs))
}

fn has_ended(start: Timestamp, lifetime: Option<ExpirationDuration>) -> bool {
    let seconds = lifetime.and_then(ExpirationDuration::as_secs);
    seconds.is_some_and(|seconds| start.as_secs().saturating_add(seconds) <= Timestamp::now().as_secs())
}
