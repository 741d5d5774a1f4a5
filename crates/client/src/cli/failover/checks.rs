//! Choosing the target, and refusing a failover that would harm.

use super::plan::{Manager, Plan};
use crate::cli::census::Census;
use crate::cli::exit::{Exit, NOT_DONE};
use crate::cli::inspector::Inspector;
use crate::cli::output::say;
use crate::cli::server::{PASSED_OVER, Server};
use crate::net::{Fields, field};
use crate::settings::Address;
use std::cmp::Reverse;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// For a group that is still settling, as after a restart or another failover.
const SETTLING: Duration = Duration::from_secs(15);

enum Obstacle {
    MayPass(String),
    Stays(String),
}

use Obstacle::{MayPass, Stays};

pub fn make_plan<'a>(servers: &'a Inspector, to: Option<&Address>) -> Result<Plan<'a>, Exit> {
    // The server that tells which shard of a cluster is meant.
    let named = to.or(servers.seeds.first().filter(|_| !servers.has_sentinels()));
    let start = Instant::now();
    loop {
        let mut census = Census::take(servers)?;
        let failures = std::mem::take(&mut census.failures);
        if census.groups.is_empty() {
            return Err(failures.into_iter().next().map_or(Exit::quiet(NOT_DONE), Exit::from));
        }
        let named = named.map(|address| Server::meet(servers, address.clone())).transpose()?;
        let result = choose(servers, census, named.as_ref(), to.is_some());
        if matches!(result, Err(MayPass(_))) && start.elapsed() < SETTLING {
            sleep(Duration::from_millis(100));
            continue;
        }
        failures.iter().for_each(say);
        return result.map_err(|(MayPass(cause) | Stays(cause))| {
            Exit::new(NOT_DONE, format!("nothing was changed: {cause}"))
        });
    }
}

fn choose<'a>(
    servers: &'a Inspector,
    census: Census,
    named: Option<&Server>,
    is_target: bool,
) -> Result<Plan<'a>, Obstacle> {
    let manager = match () {
        _ if census.is_cluster => {
            Manager::Cluster(census.servers().map(|it| it.address.clone()).collect())
        }
        _ if servers.has_sentinels() => Manager::Sentinels(census.sentinels),
        _ => Manager::Nobody,
    };
    let is_named = |server: &Server| named.is_none_or(|named| named.id() == server.id());
    let group = census.groups.into_iter().find(|group| group.iter().any(is_named));
    // A cluster lists a new replica only when the news of it has spread.
    let obstacle = if census.is_cluster { MayPass } else { Stays };
    let mut group =
        group.ok_or_else(|| obstacle("that server is not in this deployment".into()))?;
    let primaries = group.iter().filter(|it| it.primary().is_none()).count();
    require(primaries == 1, MayPass(format!("the group has {primaries} primaries")))?;
    let is_changing = |it: &Server| {
        it.get::<String>("master_failover_state").is_some_and(|it| it != "no-failover")
    };
    require(!group.iter().any(is_changing), MayPass("a failover is in progress".into()))?;
    let is_half_done = match &manager {
        Manager::Sentinels(sentinels) => !sentinels_name(servers, sentinels, &group[0])?,
        Manager::Nobody => {
            let is_watched = group[0].get("dlock_sentinels") > Some(0);
            require(!is_watched, Stays("Sentinels watch this server, so give their URL".into()))?;
            false
        }
        Manager::Cluster(_) => false,
    };
    let index = match () {
        _ if is_target => group.iter().position(is_named),
        _ if is_half_done => Some(0),
        _ => (1..group.len()).min_by_key(|&index| rank(&group[index])),
    };
    let index = index.ok_or_else(|| Stays("the primary has no replica".into()))?;
    if index > 0 {
        let cause = "the Sentinels do not name the primary: run this command without --to first";
        require(!is_half_done, MayPass(cause.into()))?;
        check_target(&group[0], &group[index], &manager)?;
    }
    Ok(Plan { servers, manager, target: group.remove(index), others: group })
}

fn require(is_so: bool, obstacle: Obstacle) -> Result<(), Obstacle> {
    if is_so { Ok(()) } else { Err(obstacle) }
}

fn rank(replica: &Server) -> impl Ord + use<> {
    let priority = replica.priority().filter(|&it| it > 0).unwrap_or(u64::MAX);
    let offset = Reverse(replica.get::<u64>("slave_repl_offset"));
    (!replica.has("master_link_status", "up"), priority == u64::MAX, priority % PASSED_OVER, offset)
}

fn sentinels_name(
    servers: &Inspector,
    sentinels: &[Address],
    primary: &Server,
) -> Result<bool, Obstacle> {
    let mut names = Vec::new();
    for sentinel in sentinels {
        let view: Fields =
            servers.ask_sentinel(sentinel, "MASTER").map_err(|it| MayPass(it.to_string()))?;
        let is_busy = field::<String>(&view, "flags").is_some_and(|it| it.contains("failover"));
        require(!is_busy, MayPass(format!("the Sentinel {sentinel} is making a failover")))?;
        names.push(field::<String>(&view, "runid").filter(|id| !id.is_empty()));
    }
    names.dedup();
    match &names[..] {
        [Some(id)] => Ok(Some(id) == primary.id().as_ref()),
        _ => Err(MayPass("the Sentinels do not agree on the primary".into())),
    }
}

fn check_target(primary: &Server, target: &Server, manager: &Manager) -> Result<(), Obstacle> {
    let address = &target.address;
    let is_older =
        target.module_version.is_none() || target.module_version < primary.module_version;
    require(
        !is_older,
        Stays(format!("{address} lacks the module, or has an older release of it")),
    )?;
    let users = primary.users_that_differ(target).join(", ");
    require(
        users.is_empty(),
        Stays(format!("these ACL users are missing or different on {address}: {users}")),
    )?;
    let is_barred = matches!(manager, Manager::Sentinels(_)) && target.priority() == Some(0);
    require(!is_barred, Stays(format!("{address} has replica-priority 0")))?;
    require(
        target.has("master_link_status", "up"),
        MayPass(format!("{address} has no link to its primary")),
    )?;
    require(
        primary.replicas_joining() == 0,
        MayPass("a replica is still joining, or cannot keep up".into()),
    )
}
