//! Steps that fan out, wait, nest and broadcast.

use scheduler_runtime::{Data, Job, Scope, Step, Store};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::*;

/// Its items take a second each, and the even ones fail.
fn import() -> Job {
    let load = |Data(row): Data<u32>| async move {
        tokio::time::sleep(secs(1)).await;
        if row % 2 == 0 { Err(format!("row {row} is bad")) } else { Ok(()) }
    };
    let plan = Step::for_handler("plan", "echo").data([10, 11, 12, 13, 14]);
    Job::workflow("import", [plan, Step::new("load", load).for_each("plan").parallelism(2)])
}

async fn start(client: &Client, job: &str, seconds: u64) -> String {
    let id = client.scheduler.run_now(job).await.unwrap().run_id().to_string();
    pass(seconds).await;
    id
}

#[tokio::test(start_paused = true)]
async fn a_job_gives_its_steps_kinds_and_its_metadata() {
    let steps = [
        Step::for_handler("plan", "echo"),
        Step::for_handler("load", "echo").for_each("plan").parallelism(8),
        Step::for_handler("clear", "echo").broadcast(),
        Step::for_job("call", "inner"),
        Step::sleep("settle", secs(2)),
        Step::signal("approved").timeout(secs(3)),
    ];
    let client = Client::declaring([Job::workflow("all", steps).metadata("team", "data")]).await;
    let job = client.get("job?id=all").await;
    let steps = &job["steps"];
    assert_eq!(
        each(steps, "/kind"),
        ["handler", "for_each", "broadcast", "job", "sleep", "signal"]
    );
    assert_eq!(
        json!([steps[1]["for_each"], steps[1]["parallelism"], steps[3]["job"]]),
        json!(["plan", 8, "inner"])
    );
    assert_eq!([&steps[4]["sleep_ms"], &steps[5]["timeout_ms"]], [2000.0, 3000.0]);
    assert_eq!(job["metadata"], json!({"team": "data"}));
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_counts_its_items_and_those_that_are_going_have_their_index() {
    let client = Client::declaring([import()]).await;
    let id = start(&client, "import", 1).await;
    let load = client.get(&format!("workflow-run?id={id}")).await["steps"][1].take();
    assert_eq!(load["items"], json!({"total": 5, "active": 2, "succeeded": 1, "failed": 1}));
    assert_eq!([&load["state"], &load["waits_for"]], ["running", "children"]);

    let runs = client.get("pending-runs").await["runs"].take();
    let of_step = runs.as_array().unwrap().iter().filter(|run| run["step"] == "load");
    let mut told =
        Vec::from_iter(of_step.map(|run| json!([run["item_index"], run["waits_for"]]).to_string()));
    told.sort();
    assert_eq!(told, ["[2,null]", "[3,null]", r#"[null,"children"]"#]);
}

#[tokio::test(start_paused = true)]
async fn items_are_paged_and_the_failed_ones_have_their_data_and_error() {
    let client = Client::declaring([import()]).await;
    let id = start(&client, "import", 9).await;
    let items = async |more: &str| {
        client.get(&format!("workflow-run/items?id={id}&step=load&{more}")).await
    };
    let first = items("failed=true&limit=1").await;
    assert_eq!((each(&first["items"], "/data"), &first["next"]), (vec![json!(10)], &json!("0")));
    let rest = items("failed=true&after=0").await;
    assert_eq!(each(&rest["items"], "/outcome/message"), ["row 12 is bad", "row 14 is bad"]);
    assert_eq!(rest["next"], Value::Null);
    assert_eq!(each(&items("after=").await["items"], "/index"), [0, 1, 2, 3, 4]);
    assert_eq!(items(&format!("after={}", usize::MAX)).await["items"], json!([]));
    let item =
        client.get(&format!("run?id={}", rest["items"][0]["run_id"].as_str().unwrap())).await;
    assert_eq!(json!([item["step"], item["item_index"]]), json!(["load", 2]));

    for (query, status, part) in [
        (format!("id={id}&step=lode"), 404, "lode"),
        (format!("id={id}&step=plan"), 400, "plan"),
        (format!("id={id}"), 400, "step"),
        (format!("id={id}&step=load&after=-1"), 400, "`after`"),
        (format!("id={id}&step=load&limit=0"), 400, "`limit`"),
        (format!("id={}&step=load", "0".repeat(32)), 404, ""),
    ] {
        let line = format!("GET /api/workflow-run/items?{query}");
        client.refused(&line, Value::Null, status, part).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_says_what_for_and_until_when() {
    let steps = [Step::sleep("settle", secs(60)), Step::signal("paid").timeout(secs(3600))];
    let client = Client::declaring([Job::workflow("order", steps)]).await;
    let id = start(&client, "order", 0).await;
    let steps = client.get(&format!("workflow-run?id={id}")).await["steps"].take();
    assert_eq!(each(&steps, "/waits_for"), ["time", "signal"]);
    assert_eq!(each(&steps, "/waits_until"), ["2027-01-04T00:01:00Z", "2027-01-04T01:00:00Z"]);
    let paid = client.get(&format!("run?id={}", steps[1]["run_id"].as_str().unwrap())).await;
    assert_eq!(
        [&paid["pending"]["waits_for"], &paid["pending"]["next_attempt_at"]],
        ["signal", "2027-01-04T01:00:00Z"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_nested_run_names_its_parent_while_it_is_going_and_once_it_has_ended() {
    let outer = Job::workflow("outer", [Step::for_job("call", "inner")]);
    let inner = Job::new("inner", || tokio::time::sleep(secs(5)));
    let client = Client::declaring([outer, inner]).await;
    let id = start(&client, "outer", 1).await;
    let parent = json!({"run_id": id, "step": "call"});
    for part in ["pending", "ended"] {
        let outer = client.get(&format!("workflow-run?id={id}")).await;
        let child = outer["steps"][0]["nested_run_id"].as_str().unwrap();
        let child = client.get(&format!("run?id={child}")).await;
        assert_eq!([&child["nested_in"], &child[part]["nested_in"]], [&parent; 2]);
        assert_eq!(outer["nested_in"], Value::Null);
        pass(5).await;
    }
    assert_eq!(client.get("runs?job=inner").await["runs"][0]["nested_in"], parent);
}

#[tokio::test(start_paused = true)]
async fn a_broadcast_that_is_going_has_steps_to_show() {
    let client = Client::with(|own| own.handler("slow", || tokio::time::sleep(secs(5)))).await;
    client.scheduler.add(Job::for_handler("clear", "slow").scope(Scope::Broadcast)).await.unwrap();
    let id = start(&client, "clear", 1).await;
    assert_eq!(client.get(&format!("run?id={id}")).await["is_workflow"], true);
    let run = client.get(&format!("workflow-run?id={id}")).await;
    assert_eq!(each(&run["steps"][0]["copies"], "/state"), ["running"]);
}

#[tokio::test]
async fn a_broadcast_job_outlasts_every_kind_of_edit_and_lists_its_nodes() {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let store = Store::open(&url).await.unwrap().node_name("blue");
    let client = Client::of(builder().store(store).start().await.unwrap());
    let job = Job::for_handler("clear", "echo").scope(Scope::Broadcast).metadata("team", "web");
    client.scheduler.add(job).await.unwrap();
    for (method, data) in [("PATCH", 1), ("PUT", 2)] {
        let body = json!({"handler": "echo", "data": data});
        let job = client.ok(&format!("{method} /api/job?id=clear"), body).await;
        assert_eq!([&job["scope"], &job["metadata"]["team"]], ["broadcast", "web"]);
    }
    let id = client.scheduler.run_now("clear").await.unwrap().await.info().run_id();
    let copy = client.get(&format!("workflow-run?id={id}")).await["steps"][0]["copies"][0].take();
    assert_eq!(
        json!([copy["node"], copy["outcome"]["kind"], copy["output"]]),
        json!(["blue", "succeeded", 2])
    );
}
