//! Measures the views of a run with a long history. Linux only, because it reads `/proc`.

#[expect(dead_code, reason = "most of it is for the tests")]
#[path = "../tests/e2e/processes.rs"]
mod processes;
#[expect(dead_code, reason = "most of it is for the tests")]
#[path = "../tests/e2e/test_project.rs"]
mod test_project;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use test_project::TestProject;

const TOOL_CALLS: usize = 20;
const SAMPLES: usize = 21;

fn main() {
    println!("tasks\tjournal\tread\tstatus\tstatus/read\treport\tevent, median\tevent, max");
    for tasks in [100, 10_000, 100_000] {
        measure_views(tasks);
    }
}

fn measure_views(tasks: usize) {
    let plan: String =
        (1..=tasks).map(|n| format!("- [ ] T{n}: Make part {n} of the thing\n")).collect();
    let project = TestProject::new(&plan);
    let journal = create_history(&project);
    project.commit_file("plan.md", &plan.replacen("[ ]", "[x]", tasks - 1));
    project.run_shell("mkfifo ../out/tools");
    project.set_agent_script(
        r#"while read -r name; do emit_tool_call "$name"; done <"$OUT/tools"; finish_task"#,
    );
    let run = project.spawn_tickoff("plan.md");
    let mut tools = File::create(project.output_directory.join("tools")).unwrap();

    let time_command = |arguments: &str| {
        measure_median_and_max(|_| {
            assert!(
                project
                    .build_command(test_project::TICKOFF)
                    .arg(arguments)
                    .output()
                    .unwrap()
                    .status
                    .success()
            )
        })
        .0
    };
    let status = time_command("status");
    let report = time_command("report");
    let read = measure_median_and_max(|_| assert!(!fs::read(&journal).unwrap().is_empty())).0;

    let web = project.spawn_tickoff("web");
    let url = web.read_first_line();
    let mut events =
        BufReader::new(ureq::get(format!("{url}events")).call().unwrap().into_body().into_reader())
            .lines();
    let (event, event_max) = measure_median_and_max(|sample| {
        writeln!(tools, "Tool{sample}x").unwrap();
        // As in a browser, each update makes the page load again.
        let read_page = || ureq::get(&url).call().unwrap().into_body().read_to_string().unwrap();
        let mut updates =
            events.by_ref().map(Result::unwrap).filter(|line| line == "event: update");
        updates.find(|_| read_page().contains(&format!("Tool{sample}x"))).unwrap();
    });
    let megabytes = fs::metadata(&journal).unwrap().len() >> 20;
    let ratio = status.div_duration_f64(read);
    println!(
        "{tasks}\t{megabytes} MB\t{read:.1?}\t{status:.1?}\t{ratio:.1}\t{report:.1?}\t{event:.1?}\t{event_max:.1?}"
    );

    let transcript = Path::new(&journal).with_file_name("001.transcript.log");
    let peaks = [1 << 20, 1 << 30].map(|bytes| {
        File::options().write(true).open(&transcript).unwrap().set_len(bytes).unwrap();
        ureq::get(format!("{url}tasks/T1/transcript"))
            .call()
            .unwrap()
            .into_body()
            .read_to_string()
            .unwrap();
        let status =
            fs::read_to_string(format!("/proc/{}/status", web.pid().as_raw_nonzero())).unwrap();
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim().to_owned()
    });
    println!("\tpeak memory of `web`, with a transcript of 1 MB and of 1 GB: {peaks:?}");
    drop(tools);
    run.wait().assert_exit_code(0);
}

/// Runs the first task, and repeats its events for all but the last. Returns the journal.
fn create_history(project: &TestProject) -> String {
    let calls = format!(
        "for _ in $(seq {TOOL_CALLS}); do emit_tool_call Bash 1000; emit_tool_result; done; finish_task"
    );
    project.set_agent_script(&calls).run_plan("--once").assert_exit_code(0);
    let report: Value = project.run_tickoff("report --format json").parse_json_lines().remove(0);
    let tasks = report["tasks"].as_array().unwrap();
    let journal = format!("{}/journal.jsonl", report["runners"][0]["logs"].as_str().unwrap());
    let keys: Vec<_> =
        tasks[..tasks.len() - 1].iter().map(|task| task["key"].as_str().unwrap()).collect();
    repeat_events(&journal, &keys);
    repeat_events(&journal.replace("journal.jsonl", "activity.jsonl"), &keys);
    journal
}

/// Rewrites `file` with the events of the first key repeated for each of `keys`, one second apart.
fn repeat_events(file: &str, keys: &[&str]) {
    let text = fs::read_to_string(file).unwrap();
    let (task_events, run_events): (Vec<_>, Vec<_>) =
        text.split_inclusive('\n').partition(|line| line.contains(keys[0]));
    let start_time = jiff::Timestamp::now() - Duration::from_hours(48);
    let mut history = run_events.first().copied().unwrap_or_default().to_owned();
    for (second, key) in (0..).zip(keys) {
        for (step, line) in (1..).zip(&task_events) {
            let at = start_time + Duration::new(second, step * 1_000_001);
            let rest = &line[line.find(r#"","event""#).unwrap()..];
            history += &format!(r#"{{"format":1,"at":"{at}{}"#, rest.replace(keys[0], key));
        }
    }
    fs::write(file, history + run_events.last().copied().unwrap_or_default()).unwrap();
}

/// Returns the median and the maximum duration of `SAMPLES` calls of `operation`.
fn measure_median_and_max(mut operation: impl FnMut(usize)) -> (Duration, Duration) {
    let time = |sample| {
        let start_time = Instant::now();
        operation(sample);
        start_time.elapsed()
    };
    let mut times: Vec<_> = (0..SAMPLES).map(time).collect();
    times.sort();
    (times[SAMPLES / 2], times[SAMPLES - 1])
}
