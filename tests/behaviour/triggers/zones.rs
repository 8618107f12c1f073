//! Zone rules and fixed offsets, as a running scheduler follows them.

use scheduler_runtime::Zone;

use super::HOUR;
use crate::rig::*;

#[apply(everywhere)]
async fn vancouver_stays_on_summer_time_in_the_winter_of_2027() {
    let rig = Rig::with("2027-01-15T00:00:00Z", |builder| builder).await;
    let trigger = cron("0 9 * * *").zone("America/Vancouver".parse().unwrap());
    rig.put(rig.quick("a").trigger(trigger)).await;
    rig.until(24.0 * HOUR).await;
    assert_eq!(rig.starts("a"), [16.0 * HOUR]);
}

#[apply(everywhere)]
async fn a_fixed_offset_is_a_zone() {
    let zone = |text: &str| text.parse::<Zone>().unwrap();
    let rig = Rig::with(MIDNIGHT, |builder| builder.zone(zone("GMT+8"))).await;
    rig.put(rig.quick("default").trigger(cron("0 9 * * *"))).await;
    rig.put(rig.quick("east").trigger(cron("0 9 * * *").zone(zone("+05:30")))).await;
    let morning = rate(24.0 * HOUR).window("09:00-10:00".parse().unwrap());
    rig.put(rig.quick("west").trigger(morning.zone(zone("UTC-03:30")))).await;
    rig.until(24.0 * HOUR).await;
    assert_eq!(
        ["default", "east", "west"].map(|id| rig.starts(id)),
        [[HOUR], [3.5 * HOUR], [12.5 * HOUR]]
    );
    assert_eq!(rig.info("west").await.triggers()[0].zone(), zone("-03:30"));
}
