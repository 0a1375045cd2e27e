//! What a shell takes from `gpucollector`: `env` and `completions`.

use gpuagent_integration::{Sandbox, finish};

use crate::{assert_contains, assert_has};

#[test]
fn the_variables_from_env_profile_a_program_and_their_text_stays_text() {
    let sandbox = Sandbox::default();
    let _collector = sandbox.serve();
    let name = "it's $(touch injected) `a`\\ \"run\"";
    // Under `sudo` or a scheduler, the default socket would be another.
    let script =
        r#"eval "$("$0" env --agent "$1" --run "$2")" && XDG_RUNTIME_DIR=$PWD/other "$3" "$4""#;
    let mut shell = sandbox.command("sh");
    shell.args(["-c", script]).args([&sandbox.binaries.collector, &sandbox.binaries.agent]);
    shell.arg(name).arg(sandbox.simulator().app()).arg(sandbox.script("kernel k"));
    finish(shell.env("XDG_STATE_HOME", sandbox.path("unwatched"))).success();
    sandbox.wait_for_total("summary", "kernel_count", 1);
    assert_has!(sandbox.rows("runs")[0], {"name": name});
    assert!(!sandbox.path("injected").exists());
}

#[test]
fn plain_variables_are_unquoted_so_a_line_break_is_refused() {
    let sandbox = Sandbox::default();
    let env = |name| {
        let mut env = sandbox.collector("env --format plain --trace nvtx --collector tls://head:7");
        finish(env.arg("--agent").arg(&sandbox.binaries.agent).args(["--run", name]))
    };
    let lines = env("a b").success().stdout;
    for line in ["\nGPUAGENT_RUN=a b\n", "\nGPUAGENT_COLLECTOR=tls://head:7\n", "\nNVTX_INJ"] {
        assert_contains!(lines, line);
    }
    let refused = env("a\nLD_PRELOAD=b");
    assert_eq!((refused.status.code(), &*refused.stdout), (Some(1), ""));
}

#[test]
fn bash_completes_commands_and_values() {
    let sandbox = Sandbox::default();
    let complete = |words: &str| {
        let script = r#"source <("$0" completions bash); COMP_WORDS=(gpucollector "$@") COMP_CWORD=$#
            _gpucollector gpucollector "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let mut bash = sandbox.command("bash");
        bash.args(["-c", script]).arg(&sandbox.binaries.collector).args(words.split(' '));
        finish(&mut bash).success().stdout
    };
    assert_eq!(complete("doc"), "doctor\n");
    assert_eq!(complete("stalls --by l"), "line\n");
    assert_eq!(complete("kernels --dat"), "--data\n");
}
