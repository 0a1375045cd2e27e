//! The packages, made from the binaries under test and used outside the checkout.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;

use gpuagent_integration::{Sandbox, finish};
use nix::unistd::geteuid;

use crate::assert_contains;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SOMEONE: u32 = 61_003;

#[track_caller]
fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut sh = sandbox.command("sh");
    sh.args(["-ec", &format!("umask 022; {script}")]).env("CHECKOUT", CHECKOUT);
    sh.env("AGENT", &sandbox.binaries.agent).env("COLLECTOR", &sandbox.binaries.collector);
    finish(sh.env("SIMULATOR", sandbox.simulator().folder())).success().stdout
}

/// With nothing but `PATH` to go by, and never as root.
#[track_caller]
fn assert_profiles(sandbox: &Sandbox, prefix: &str) {
    let (prefix, home) = (sandbox.path(prefix), tempfile::tempdir_in(sandbox.path("")).unwrap());
    let user = |words: &str| {
        let mut command = sandbox.command("gpucollector");
        command.env_clear().env("PATH", prefix.join("bin")).args(words.split(' '));
        command.env("HOME", home.path()).env("XDG_RUNTIME_DIR", home.path());
        if geteuid().is_root() {
            chown(home.path(), Some(SOMEONE), None).unwrap();
            command.uid(SOMEONE).gid(SOMEONE);
        }
        finish(&mut command).success().stdout
    };
    user("run -- simulator/sim-app work.sim");
    assert_contains!(user("kernels"), "from_a_package");
    let agent = prefix.join("lib/libgpuagent.so");
    assert_contains!(user("env"), agent.to_str().unwrap());
}

#[test]
fn each_package_and_a_git_url_give_a_user_a_working_profiler() {
    let sandbox = Sandbox::default();
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o755)).unwrap();
    shell(
        &sandbox,
        r#"cp -r "$SIMULATOR" simulator; chmod -R a+rX simulator; echo kernel from_a_package >work.sim
           mkdir built; cp "$AGENT" built; strip -o built/gpucollector "$COLLECTOR"
           "$CHECKOUT/scripts/package" --binaries built --output dist"#,
    );

    shell(&sandbox, "mkdir tar; tar -xf dist/*.tar.gz -C tar --strip-components 1");
    assert_profiles(&sandbox, "tar");

    // Unpacked, as a test must not install anything. The loader always searches /usr/lib.
    let needs = shell(&sandbox, "dpkg-deb -x dist/*.deb deb; dpkg-deb -f dist/*.deb Depends");
    assert_contains!(needs, "libc6 (>= 2.");
    assert_profiles(&sandbox, "deb/usr");

    shell(&sandbox, "python3 -m venv venv; venv/bin/pip install --no-index dist/*manylinux*.whl");
    assert_profiles(&sandbox, "venv");
    shell(&sandbox, "venv/bin/pip uninstall --yes gpuagent; test ! -e venv/lib/libgpuagent.so");

    // From the last commit. The binaries are given, as a release build would take too long.
    shell(
        &sandbox,
        r#"GPUAGENT_BINARIES=$PWD/built venv/bin/pip install "git+file://$(realpath "$CHECKOUT")""#,
    );
    assert_profiles(&sandbox, "venv");
}

#[test]
fn a_collector_on_its_own_reports_and_says_how_to_get_the_agent() {
    let sandbox = Sandbox::default();
    sandbox.record("kernel recorded_elsewhere");
    shell(&sandbox, r#"mkdir bin; ln "$COLLECTOR" bin 2>/dev/null || cp "$COLLECTOR" bin"#);
    let alone = sandbox.path("bin/gpucollector");
    let ask = |words: &str| finish(sandbox.command(&alone).args(words.split(' ')));
    assert_contains!(ask("kernels").success().stdout, "recorded_elsewhere");
    for words in ["run -- true", "env"] {
        let refused = ask(words);
        assert_eq!(refused.status.code(), Some(1));
        assert_contains!(refused.stderr, "cargo build --release --package gpuagent");
    }
}
