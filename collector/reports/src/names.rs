//! Names of kernels and functions: as recorded, demangled, and shortened for reading.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;

/// A mangled name can refer back to its own parts, and so grow exponentially.
const MAX_DEMANGLED_BYTES: usize = 1 << 20;

/// Demangles only when asked, as most names never reach the top of a table.
#[derive(Debug)]
pub struct Name {
    pub raw: Arc<str>,
    demangled: OnceLock<Option<String>>,
    short: OnceLock<String>,
    is_communication: OnceLock<bool>,
}

impl Name {
    pub fn new(raw: Arc<str>) -> Self {
        let (demangled, short, is_communication) = Default::default();
        Self { raw, demangled, short, is_communication }
    }

    pub fn is_communication(&self) -> bool {
        *self.is_communication.get_or_init(|| gpuagent_proto::is_communication(&self.raw))
    }

    pub fn full(&self) -> &str {
        self.demangled.get_or_init(|| demangle(&self.raw)).as_deref().unwrap_or(&self.raw)
    }

    /// Without return type, parameters, namespaces or lambdas. Template arguments stay, as they
    /// are all that tells PyTorch's elementwise kernels apart.
    pub fn short(&self) -> String {
        self.short.get_or_init(|| shorten(self.full())).clone()
    }

    /// Without return type, parameters or template arguments. Namespaces stay, as they tell whose
    /// code a function in a call stack is.
    pub fn qualified(&self) -> String {
        static ARGUMENTS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"<[^<>]*>").expect("a valid pattern"));
        let mut name = bare(self.full());
        while let Cow::Owned(shorter) = ARGUMENTS.replace_all(&name, "") {
            name = shorter;
        }
        if name.is_empty() || !self.raw.starts_with("_Z") {
            return self.full().into();
        }
        // What is left of an anonymous namespace.
        name.trim_start_matches("::").into()
    }

    pub fn matches(&self, pattern: &Regex) -> bool {
        pattern.is_match(&self.raw) || pattern.is_match(self.full())
    }
}

/// A name in a map. Its owner has made equal names the same object, so the address is enough.
#[derive(Clone, Copy, Debug)]
pub struct ByAddress<'a>(pub &'a Name);

impl PartialEq for ByAddress<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for ByAddress<'_> {}

impl Hash for ByAddress<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= MAX_DEMANGLED_BYTES { Ok(()) } else { Err(std::fmt::Error) }
    }
}

fn demangle(raw: &str) -> Option<String> {
    // Without this check, a kernel called `f` would be read as the type `float`.
    let symbol = cpp_demangle::Symbol::new(raw.starts_with("_Z").then_some(raw)?).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &Default::default()).ok()?;
    Some(text.0)
}

/// Without return type, parameters or lambdas.
fn bare(full: &str) -> String {
    static CLUTTER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:::operator|::)(?: const)?\x00|\x00").expect("a valid pattern")
    });
    // Nsight Compute's spelling of an anonymous namespace, with or without its first character.
    let bare = without_brackets(&full.replace("<unnamed>::", "").replace("unnamed>::", ""))
        .replace("\0 const", "\0");
    without_return_type(&CLUTTER.replace_all(&bare, "").replace(" >", ">")).into()
}

fn shorten(full: &str) -> String {
    static NAMESPACES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\w*::)+").expect("a valid pattern"));
    if !full.contains(['(', '<']) {
        return full.into();
    }
    let bare = bare(full);
    let short = NAMESPACES.replace_all(&bare, "");
    if short.is_empty() { full.into() } else { short.into() }
}

/// Puts a NUL in place of each outermost `(...)` and `{...}`: parameters, casts and lambdas.
fn without_brackets(text: &str) -> String {
    let mut depth = 0usize;
    let keep = |character| {
        let outside = depth == 0;
        match character {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        outside.then_some(if depth == 0 { character } else { '\0' })
    };
    text.chars().filter_map(keep).collect()
}

fn without_return_type(signature: &str) -> &str {
    let signature = signature.trim_end();
    let mut depth = 0;
    let space = signature.rfind(|character| {
        depth += i32::from(character == '>') - i32::from(character == '<');
        character == ' ' && depth == 0
    });
    space.map_or(signature, |space| &signature[space + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_demangled_and_keep_what_tells_them_apart() {
        let cases = [
            ("f", "f"),
            ("_Z11DaxpyKernelidPdS_", "DaxpyKernel"),
            ("_ZN3lib5scaleIfLi4EEEvPT_", "scale<float, 4>"),
            ("_Zgarbage", "_Zgarbage"),
            ("(unnamed)", "(unnamed)"),
            ("std::enable_if<!(false), void>::type a::b<int, (a::Mode)3>(int)", "b<int, 3>"),
            (
                "void a::each<4, a::(anonymous namespace)::relu(a::It&)::{lambda()#2}::operator()() \
                 const::{lambda(float)#1}, a::Array<char*, 2> >(int, a::Array<char*, 2>)",
                "each<4, relu, Array<char*, 2>>",
            ),
        ];
        for (raw, short) in cases {
            assert_eq!(Name::new(raw.into()).short(), short);
        }
        for (raw, qualified) in [
            (cases[2].0, "lib::scale"),
            ("_ZNK2at6Tensor3sumEv", "at::Tensor::sum"),
            ("_ZN12_GLOBAL__N_13runEv", "run"),
            ("my lib.so+0x10", "my lib.so+0x10"),
        ] {
            assert_eq!(Name::new(raw.into()).qualified(), qualified);
        }
        assert_eq!(
            Name::new(cases[1].0.into()).full(),
            "DaxpyKernel(int, double, double*, double*)"
        );
    }
}
