//! The secret that a collector shares with its clients. Over gRPC it is never sent.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Role;
use crate::places::private_file;

/// Far more than a token and its line end.
const MAX_FILE_BYTES: u64 = 256;

/// Written as its role, a dash and 64 hexadecimal digits.
#[derive(Clone)]
pub struct Token {
    role: Role,
    secret: [u8; 32],
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Reader => "reader",
        }
    }

    /// Why it may not do the other's work.
    pub fn limit(self) -> &'static str {
        match self {
            Self::Agent => "an agent's token can only send; this takes the reader's",
            Self::Reader => "a reader's token cannot send; this takes the agent's",
        }
    }
}

pub(super) fn random() -> io::Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

impl Token {
    pub fn parse(text: &str) -> io::Result<Self> {
        let parse = || {
            let (word, digits) = text.trim().split_once('-')?;
            let role = [Role::Agent, Role::Reader].into_iter().find(|role| role.word() == word)?;
            Some(Self { role, secret: blake3::Hash::from_hex(digits).ok()?.into() })
        };
        parse().ok_or_else(|| {
            io::Error::other("not a token, which is agent- or reader- and 64 hexadecimal digits")
        })
    }

    /// A group may read the file, as that is how Kubernetes hands over a secret.
    pub fn read(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.mode() & 0o027 != 0 {
            return Err(io::Error::other("other users have access to it; `chmod 600` it"));
        }
        Self::parse(&io::read_to_string(file.take(MAX_FILE_BYTES))?)
    }

    /// Of collectors that start together, all end up with the same one.
    pub fn read_or_create(path: &Path, role: Role) -> io::Result<Self> {
        if !path.exists() {
            let line = Self { role, secret: random()? }.reveal() + "\n";
            let draft = path.with_added_extension(format!("{:x}", getrandom::u64()?));
            let mut file = private_file().create_new(true).open(&draft)?;
            let named = file
                .write_all(line.as_bytes())
                .and_then(|()| file.sync_all())
                .and_then(|()| std::fs::hard_link(&draft, path));
            std::fs::remove_file(draft)?;
            named
                .or_else(|e| if e.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(e) })?;
        }
        let token = Self::read(path)?;
        if token.role == role { Ok(token) } else { Err(io::Error::other(token.role.limit())) }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// As in its file.
    pub fn reveal(&self) -> String {
        format!("{}-{}", self.role.word(), blake3::Hash::from(self.secret))
    }

    /// In constant time.
    pub fn is(&self, text: &str) -> bool {
        Self::parse(text).is_ok_and(|other| blake3::Hash::from(other.secret) == self.secret)
    }

    /// A [`blake3::Hash`] compares in constant time.
    pub(super) fn sign(&self, parts: &[&[u8]]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.secret);
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        hasher.finalize()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Token").field("role", &self.role).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_made_once_and_never_shown() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("agent");
        let [first, second] = [(); 2].map(|()| Token::read_or_create(&path, Role::Agent).unwrap());
        assert_eq!(first.secret, second.secret);
        assert_eq!(format!("{first:?}"), "Token { role: Agent, .. }");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
        assert!(Token::read_or_create(&path, Role::Reader).is_err());
    }
}
