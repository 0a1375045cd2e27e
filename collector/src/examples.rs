//! The examples at the end of each command's `--help`.

use clap::Command;

/// A paragraph for each command.
const EXAMPLES: &str = include_str!("examples.txt");

pub fn add_to(command: Command) -> Command {
    let call = format!("gpucollector {}", command.get_name());
    let is_about_it = |paragraph: &&str| {
        paragraph.split(&call).skip(1).any(|rest| rest.is_empty() || rest.starts_with([' ', '\n']))
    };
    match EXAMPLES.split("\n\n").find(is_about_it) {
        Some(paragraph) => {
            command.after_help(format!("Examples:\n{}", textwrap::indent(paragraph, "  ")))
        }
        None => command,
    }
}

#[cfg(test)]
mod tests {
    use crate::cli::grammar;

    /// The words of each call of `gpucollector`, up to where the shell takes over.
    fn calls(command: &clap::Command) -> Vec<Vec<String>> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let call = |line: &str| {
            let (before, call) = line.split_at(line.find("gpucollector ")?);
            let ends = if before.ends_with('(') { ")" } else { " > " };
            Some(shlex::split(call.split(ends).next()?.split("   ").next()?).unwrap())
        };
        help.lines().filter_map(call).collect()
    }

    #[test]
    fn every_command_has_examples_and_each_parses() {
        let all = grammar();
        for command in all.get_subcommands().filter(|one| !one.is_hide_set()).chain([&all]) {
            let (name, calls) = (command.get_name(), calls(command));
            assert!(!calls.is_empty(), "`{name}` has no example in examples.txt");
            for words in calls {
                let parsed = grammar().try_get_matches_from(&words);
                let parsed = parsed.unwrap_or_else(|error| panic!("{words:?}: {error}"));
                assert!(name == all.get_name() || parsed.subcommand_name() == Some(name));
            }
        }
    }
}
