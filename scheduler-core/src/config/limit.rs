use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Count, DurationConfig};
use crate::limit::{Limit, LimitKey, LimitKeys};
use crate::stored::is_default;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a limit")]
pub(crate) struct LimitConfig {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: Option<Count>,
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<DurationConfig>,
    #[serde(default, skip_serializing_if = "is_default")]
    per_node: bool,
}

/// The value of `limit`, or one of those in `limit_by`.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a string, or a list of strings")]
pub(super) enum Names {
    One(String),
    Several(Vec<String>),
}

/// The value of `limit_by`: for each limit, its keys.
pub(super) type KeysByLimit = BTreeMap<String, Names>;

impl From<Limit> for LimitConfig {
    fn from(limit: Limit) -> Self {
        let (rate, period) = limit.max_rate().unzip();
        Self {
            name: limit.name().into(),
            concurrency: limit.max_concurrent().map(Count),
            rate: rate.map(Count),
            period: period.map(DurationConfig),
            per_node: limit.is_per_node(),
        }
    }
}

impl TryFrom<LimitConfig> for Limit {
    type Error = String;

    fn try_from(config: LimitConfig) -> Result<Self, String> {
        let mut limit = match (config.rate, config.period) {
            (Some(starts), Some(period)) => Self::new(config.name).rate(starts.0, period.0),
            (None, None) => Self::new(config.name),
            _ => return Err("`rate` and `period` go together, as in 10 starts in \"1s\"".into()),
        };
        if let Some(Count(runs)) = config.concurrency {
            limit = limit.concurrency(runs);
        }
        limit.check().map(|()| if config.per_node { limit.per_node() } else { limit })
    }
}

impl Names {
    fn of<'a>(names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut names = Vec::from_iter(names.map(String::from));
        if names.len() > 1 { Some(Self::Several(names)) } else { names.pop().map(Self::One) }
    }

    fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(name) => vec![name],
            Self::Several(names) => names,
        }
    }
}

/// The values of `limit` and `limit_by`.
pub(super) fn write_keys(limits: &[LimitKey]) -> (Option<Names>, KeysByLimit) {
    let plain = limits.iter().filter(|own| own.key.is_none()).map(|own| own.limit.as_str());
    let keyed = limits.chunk_by(|one, other| one.limit == other.limit).filter_map(|same| {
        Some((
            same[0].limit.to_string(),
            Names::of(same.iter().filter_map(|own| own.key.as_deref()))?,
        ))
    });
    (Names::of(plain), keyed.collect())
}

pub(super) fn read_keys(plain: Option<Names>, keyed: KeysByLimit) -> LimitKeys {
    let plain = plain.into_iter().flat_map(Names::into_vec).map(|limit| (limit, None));
    let keyed = keyed.into_iter().flat_map(|(limit, keys)| {
        keys.into_vec().into_iter().map(move |key| (limit.clone(), Some(key.into())))
    });
    plain.chain(keyed).map(|(limit, key)| LimitKey { limit: limit.into(), key }).collect()
}
