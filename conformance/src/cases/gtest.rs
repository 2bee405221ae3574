//! The options and the output of a GoogleTest program, which all of AMD's test programs are.

use super::program::{Case, Event, Framework, Status};

pub struct GoogleTest;

impl Framework for GoogleTest {
    fn list_arguments(&self) -> Vec<String> {
        vec!["--gtest_list_tests".into()]
    }

    fn parse_list(&self, text: &str) -> Vec<Case> {
        // A line such as `Suite.` is followed by an indented line for each case: `  name  # parameters`.
        let mut suite = "";
        let mut cases = Vec::new();
        for line in text.lines() {
            let (name, parameters) = line.split_once("  # ").unwrap_or((line, ""));
            let Some(case_name) = name.strip_prefix("  ") else {
                suite = name;
                continue;
            };
            let name = format!("{suite}{case_name}");
            if suite.ends_with('.') && !name.contains("DISABLED_") {
                cases.push(Case { name, parameters: parameters.into() });
            }
        }
        cases
    }

    fn run_arguments(&self, names: &[&str]) -> Vec<String> {
        vec!["--gtest_color=no".into(), format!("--gtest_filter={}", names.join(":"))]
    }

    fn parse_line<'a>(&self, line: &'a str) -> Option<Event<'a>> {
        // A case's name may be followed by its parameters and its time, as in `Name, where GetParam() = 1 (2 ms)`.
        let name_after = |mark: &str| line.split_once(mark)?.1.split([' ', ',']).next();
        if let Some(name) = name_after("[ RUN      ] ") {
            return Some(Event::Started(name));
        }
        // rocWMMA's products end their row of results like this if the GPU lacks their type or shape, and then pass.
        if line.ends_with(", SKIPPED") {
            return Some(Event::Skipping);
        }
        let endings =
            [("[       OK ] ", Status::Passed), ("[  SKIPPED ] ", Status::Skipped), ("[  FAILED  ] ", Status::Failed)];
        endings.into_iter().find_map(|(mark, status)| Some(Event::Ended(name_after(mark)?, status)))
    }

    fn announces_cases(&self) -> bool {
        true
    }
}
