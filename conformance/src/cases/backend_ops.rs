//! The options and the output of ggml's `test-backend-ops`, which runs operations on the GPU and on the host's
//! processor, and compares the results.
//!
//! A case's name is its operation and its parameters, as in `ABS(type=f32,ne_a=[128,2,2,2],v=0)`.

use std::collections::HashMap;

use super::program::{Case, Event, Framework, Status};

/// ggml's name for the first AMD GPU.
const DEVICE: &str = "ROCm0";

pub struct BackendOps;

impl Framework for BackendOps {
    fn list_arguments(&self) -> Vec<String> {
        ["support", "-b", DEVICE, "--output", "csv"].map(String::from).into()
    }

    /// Leaves out the cases that ggml does not support on this GPU. It also leaves out those that share a name, since
    /// they cannot be run one at a time.
    fn parse_list(&self, text: &str) -> Vec<Case> {
        let mut cases = Vec::new();
        let mut uses_of_name = HashMap::<String, usize>::new();
        for line in text.lines() {
            // Every field is in quotes, and the parameters have commas of their own.
            let fields: Vec<&str> = line.trim_matches('"').split("\",\"").collect();
            let [DEVICE, operation, parameters, _mode, is_supported, ..] = fields[..] else { continue };
            let name = format!("{operation}({parameters})");
            *uses_of_name.entry(name.clone()).or_default() += 1;
            if is_supported == "1" {
                cases.push(Case { name, parameters: String::new() });
            }
        }
        cases.retain(|case| uses_of_name[&case.name] == 1);
        cases
    }

    fn run_arguments(&self, names: &[&str]) -> Vec<String> {
        ["test", "-b", DEVICE, "-o", &names.join(",")].map(String::from).into()
    }

    fn parse_line<'a>(&self, line: &'a str) -> Option<Event<'a>> {
        // A line is the errors, if there are any, and then `NAME: RESULT`. A name has no blanks.
        let (before, result) = line.rsplit_once(": ")?;
        let name = before.rsplit(' ').next().filter(|name| name.ends_with(')'))?;
        // The result may be in a colour.
        let results = [("not supported", Status::Skipped), ("FAIL", Status::Failed), ("OK", Status::Passed)];
        let (_, status) = results.into_iter().find(|(text, _)| result.contains(text))?;
        Some(Event::Ended(name, status))
    }

    fn announces_cases(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_supported_cases_with_a_name_of_their_own_are_listed() {
        let list = r#""backend_name","op_name","op_params","test_mode","supported","error_message"
"ROCm0","ABS","type=f16,ne=[1,2]","support","1","yes"
"ROCm0","ABS","type=i8,ne=[1,2]","support","0","no"
"ROCm0","NEG","v=0","support","1","yes"
"ROCm0","NEG","v=0","support","1","yes""#;
        let expected = Case { name: "ABS(type=f16,ne=[1,2])".into(), parameters: String::new() };
        assert_eq!(BackendOps.parse_list(list), [expected]);
    }

    #[test]
    fn each_kind_of_result_is_told_apart() {
        let ended = |status| Some(Event::Ended("ABS(v=0)", status));
        assert_eq!(BackendOps.parse_line("  ABS(v=0): \x1b[1;32mOK\x1b[0m"), ended(Status::Passed));
        assert_eq!(BackendOps.parse_line("[ABS] ERR = 1.0 > 0.1   ABS(v=0): FAIL"), ended(Status::Failed));
        assert_eq!(BackendOps.parse_line("  ABS(v=0): not supported [CPU] "), ended(Status::Skipped));
        assert_eq!(BackendOps.parse_line("  Backend ROCm0: OK"), None);
    }
}
