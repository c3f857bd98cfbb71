use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::common;
use crate::workspace::{Workspace, largest_error};

const RUN: &str = "simulate riemann --case 2 --n 16 --threads 1";
const EDDYPACK: &str = env!("CARGO_BIN_EXE_eddypack");

fn on_ranks(workspace: &Workspace, ranks: usize, options: &str) -> Option<Command> {
    let mut mpirun = common::mpirun(ranks)?;
    mpirun.arg(EDDYPACK).args(format!("{RUN} {options} --json").split(' ')).current_dir(workspace.path(""));
    Some(mpirun)
}

fn report(mut command: Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_run_reports_what_its_checkpoints_lost_and_the_other_commands_agree() {
    let workspace = Workspace::new();
    let run = workspace.run(&format!("{RUN} --steps 5 --checkpoints lossy --every 2 --rel 1e-3"));
    workspace.run(&format!("{RUN} --steps 5 --checkpoints exact"));
    let last = &run["checkpoints"]["last"];
    assert!(run["checkpoints"]["written"] == 3 && workspace.read("lossy/latest.png").starts_with(b"\x89PNG"));

    workspace.run("decompress lossy lossy.npy");
    workspace.run("decompress exact/000001-step-5 exact.npy --field conserved");
    let (exact, lossy) = (workspace.read_f32("exact.npy"), workspace.read_f32("lossy.npy"));
    let compared = workspace.run("compare exact lossy");
    let shares = exact.chunks(4096).zip(lossy.chunks(4096)).enumerate().map(|(component, (exact, lossy))| {
        let (error, values) = (largest_error(exact, lossy), exact.iter().map(|&value| f64::from(value)));
        assert!((compared["components"][component]["max_error"].as_f64().unwrap() / error - 1.0).abs() < 1e-6);
        error / (values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min))
    });
    let share = shares.fold(0.0, f64::max);
    assert!(share <= 1e-3 && (last["max_error"].as_f64().unwrap() / share - 1.0).abs() < 1e-6, "{share} {last}");

    let info = workspace.run("info lossy");
    assert!(info["step"] == 5 && info["checkpoints"] == 3 && info["fields"][0]["ratio"] == last["ratio"]);
    assert!(workspace.text("verify lossy").contains("000003-step-5: intact"));
    workspace.write("lossy/000003-step-5/node-0.data", "short");
    workspace.refuses("verify lossy", "node-0.data: it is damaged");
    workspace.refuses("info .", "holds no checkpoint");
    workspace.refuses(&format!("{RUN} --rel 1e-3"), "--checkpoints");
    workspace.refuses(&format!("{RUN} --checkpoints exact --restart --gamma 1.5"), "gamma 1.4");
}

#[test]
fn fields_of_any_type_are_written_as_npy_and_vti() {
    let workspace = Workspace::new();
    let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/checkpoint/golden/version-1");
    std::os::unix::fs::symlink(golden, workspace.path("golden")).unwrap();
    workspace.refuses("decompress golden out.npy", "choose with --field");
    workspace.run("decompress golden psi.npy --field psi --region 1:4,:,2:");
    assert!(workspace.read_npy("psi.npy").0.contains("'<c8','fortran_order':False,'shape':(3,5,6)"));
    let psi = workspace.read_f32("psi.npy");
    assert_eq!(psi[0], (7.0 + 1.0 / 3.0 + 0.25) as f32);

    workspace.run("decompress golden all.vti --region 1:4,:,2:");
    let file = workspace.read("all.vti");
    let text = String::from_utf8_lossy(&file);
    let name = r#"type="Int64" Name="../&lt;n&gt; &amp; &quot;m&quot;""#;
    assert!(
        text.contains(name)
            && text.contains(r#"WholeExtent="1 3 0 4 2 7" Origin="-1.0 -1.0 -1.0" Spacing="0.1 0.2 0.3""#)
    );
    // The second array follows the first one's length and 90 integers, and its own length. In it, x is fastest.
    let second = &file[text.find(">_").unwrap() + 2 + 8 + 720 + 8..][..720];
    let expected = ndarray::ArrayView::from_shape([3, 5, 6, 2], &psi).unwrap().permuted_axes([2, 1, 0, 3]);
    assert!(bytemuck::pod_collect_to_vec::<_, f32>(second).iter().eq(expected));
}

#[test]
fn a_lossless_restart_on_other_rank_counts_continues_bit_for_bit() {
    let workspace = Workspace::new();
    workspace.run(&format!("{RUN} --steps 8 --out straight.npy"));
    let device = common::gpu().map_or("cpu", |_| "cuda");
    for (ranks, steps, device) in [(4, 3, "cpu"), (3, 6, "cpu"), (2, 7, device)] {
        let options = format!("--steps {steps} --checkpoints saved --every 2 --restart --device {device}");
        let Some(command) = on_ranks(&workspace, ranks, &options) else { return };
        assert_eq!(report(command)["checkpoints"]["last"]["max_error"], 0.0);
    }
    let last = workspace.run(&format!("{RUN} --steps 8 --checkpoints saved --restart --out resumed.npy"));
    assert_eq!(last["checkpoints"]["restarted_from"], "000005-step-7");
    assert!(workspace.read("straight.npy") == workspace.read("resumed.npy"));
}

#[test]
fn ranks_killed_at_random_times_never_lose_the_run() {
    let (workspace, mut random) = (Workspace::new(), fastrand::Rng::with_seed(5));
    let latest = || {
        let output = workspace.command("info saved --json").output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["step"].as_u64().unwrap_or(0)
    };
    let run = format!("{RUN} --boundary periodic");
    for round in 0..8 {
        let Some(mut mpirun) = common::mpirun(1 + round % 3) else { return };
        let line = format!(
            "echo $$ >>ranks-{round}; exec \"$0\" {run} --time 1e9 --checkpoints saved --every 1 --keep 1 --restart"
        );
        mpirun.args(["sh", "-c", &line, EDDYPACK]).current_dir(workspace.path("")).stderr(Stdio::piped());
        let (before, started, mut job) = (latest(), Instant::now(), mpirun.spawn().unwrap());
        while latest() <= before && job.try_wait().unwrap().is_none() && started.elapsed().as_secs() < 100 {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        if job.try_wait().unwrap().is_none() {
            for rank in String::from_utf8(workspace.read(&format!("ranks-{round}"))).unwrap().lines() {
                // SAFETY: these are the ranks of the job that is still running.
                unsafe { libc::kill(rank.parse().unwrap(), libc::SIGKILL) };
            }
        }
        let complaints = String::from_utf8(job.wait_with_output().unwrap().stderr).unwrap();
        assert!(latest() > before && !complaints.contains("damaged"), "{complaints}");
        workspace.run("verify saved");
    }
    let steps = latest() + 2;
    workspace.run(&format!("{run} --steps {steps} --checkpoints saved --keep 1 --restart --out resumed.npy"));
    workspace.run(&format!("{run} --steps {steps} --out straight.npy"));
    assert!(workspace.read("straight.npy") == workspace.read("resumed.npy"));
    // One checkpoint, the lock and the picture: what the kills left behind has gone.
    assert_eq!(std::fs::read_dir(workspace.path("saved")).unwrap().count(), 3);
}

#[test]
fn a_full_disk_fails_every_rank_alike_and_leaves_the_last_checkpoint() {
    let workspace = Workspace::new();
    let Some(job) = on_ranks(&workspace, 3, "--steps 100 --checkpoints small --every 1") else { return };
    let on_small_disk = |script: &str| {
        let mut command = Command::new("unshare");
        let script = format!("mkdir -p small && mount -t tmpfs -o size=200k none small && {script}");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script, "sh", "mpirun"]).args(job.get_args());
        command.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        // Open MPI would end the other ranks at the first failure, perhaps before they have printed theirs.
        command.env("OMPI_MCA_orte_abort_on_non_zero_status", "0");
        command.current_dir(workspace.path("")).output()
    };
    if !on_small_disk("true").is_ok_and(|output| output.status.success()) {
        return common::skip("this user cannot mount a small file system");
    }
    let output = on_small_disk("{ \"$@\"; cp -r small saved; }").unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let errors: Vec<_> = printed.lines().filter(|line| line.contains("\"error\"")).collect();
    assert!(errors.len() == 3 && errors.iter().all(|e| *e == errors[0] && e.contains("No space left")), "{output:?}");
    let saved = workspace.run("verify saved");
    assert!(errors[0].contains(&format!("step {} was not saved", saved["step"].as_u64().unwrap() + 1)), "{errors:?}");
    assert_eq!(saved["checkpoints"], std::fs::read_dir(workspace.path("saved")).unwrap().count() - 1);
}

#[test]
fn a_limit_on_file_size_is_an_error_and_no_signal() {
    let mut command = Command::new("sh");
    let line = format!("ulimit -f 4; exec \"$0\" {RUN} --steps 2 --checkpoints saved");
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("saved")).unwrap();
    command.args(["-c", &line, EDDYPACK]);
    workspace.refuses_command(command, "File too large");
}
