//! Computes a cost from token counts and `--prices`, for a harness that reports none. Pure.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tickoff_core::outcome::Usage;

/// The model name whose price applies to every model without one of its own.
const ANY_MODEL: &str = "*";
const TOKENS_PER_PRICE_UNIT: f64 = 1e6;
/// The upper bound of a price, which keeps every cost finite.
const MAX_PRICE_USD: f64 = 1e6;

/// The prices of one model, in USD per million tokens.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ModelPrice {
    model: String,
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl FromStr for ModelPrice {
    type Err = &'static str;

    /// Parses `MODEL=INPUT/OUTPUT[/CACHE_READ[/CACHE_WRITE]]`. A cache price defaults to `INPUT`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SYNTAX_ERROR: &str = "expected MODEL=INPUT/OUTPUT[/CACHE_READ[/CACHE_WRITE]] in USD \
            per million tokens, such as my-model=1.25/10/0.125";
        let (model, amounts) = text.rsplit_once('=').ok_or(SYNTAX_ERROR)?;
        let parse_amount = |amount: &str| {
            amount.trim().parse().ok().filter(|price| (0.0..=MAX_PRICE_USD).contains(price))
        };
        let amounts: Option<Vec<f64>> = amounts.split('/').map(parse_amount).collect();
        let (input, output, cache_read, cache_write) = match amounts.as_deref() {
            _ if model.trim().is_empty() => return Err(SYNTAX_ERROR),
            Some(&[input, output]) => (input, output, input, input),
            Some(&[input, output, read]) => (input, output, read, input),
            Some(&[input, output, read, write]) => (input, output, read, write),
            _ => return Err(SYNTAX_ERROR),
        };
        Ok(Self { model: model.trim().into(), input, output, cache_read, cache_write })
    }
}

impl ModelPrice {
    /// Returns the last entry of `prices` for `model`, or else the last one for any model.
    pub fn find<'a>(prices: &'a [Self], model: Option<&str>) -> Option<&'a Self> {
        let find_entry = |name: &str| prices.iter().rfind(|price| price.model == name);
        model.and_then(find_entry).or_else(|| find_entry(ANY_MODEL))
    }

    fn compute_cost(&self, usage: Usage) -> f64 {
        let weighted_token_count = usage.input as f64 * self.input
            + usage.output as f64 * self.output
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write;
        weighted_token_count / TOKENS_PER_PRICE_UNIT
    }
}

/// Accumulates the cost of one process, whose requests can go to several models.
pub struct CostMeter {
    prices: Vec<ModelPrice>,
    /// The value of `-m`, which may be an alias of the model that the harness reports.
    selected_model: Option<String>,
    priced_usage: Usage,
    /// `None` once a request has gone to a model without a price.
    cost_usd: Option<f64>,
}

impl CostMeter {
    pub fn new(prices: &[ModelPrice], selected_model: Option<&str>) -> Self {
        Self {
            prices: prices.to_vec(),
            selected_model: selected_model.map(str::to_owned),
            priced_usage: Usage::default(),
            cost_usd: (!prices.is_empty()).then_some(0.0),
        }
    }

    /// Sets the cost of the cumulative `usage`, unless the harness has reported one. The tokens
    /// since the previous call went to `reported_model`. Returns the first model without a price.
    pub fn fill_cost(&mut self, usage: &mut Usage, reported_model: Option<&str>) -> Option<String> {
        let previous_cost = self.cost_usd?;
        if usage.cost_usd.is_some() || usage.count_tokens() == 0 {
            return None;
        }
        let selected_model = self.selected_model.as_deref();
        let has_own_price = |model: &&str| self.prices.iter().any(|price| price.model == *model);
        let model = reported_model.filter(has_own_price).or(selected_model);
        let Some(price) = ModelPrice::find(&self.prices, model) else {
            self.cost_usd = None;
            return reported_model.or(selected_model).map(str::to_owned);
        };
        let added_cost = price.compute_cost(*usage) - price.compute_cost(self.priced_usage);
        self.cost_usd = Some((previous_cost + added_cost).max(0.0));
        self.priced_usage = *usage;
        usage.cost_usd = self.cost_usd;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_meter(prices: &str, selected_model: Option<&str>) -> CostMeter {
        let prices: Vec<_> = prices.split(' ').map(|price| price.parse().unwrap()).collect();
        CostMeter::new(&prices, selected_model)
    }

    /// Returns the cost after `million_count` million input tokens in total.
    fn measure_cost(meter: &mut CostMeter, million_count: u64, model: &str) -> Option<f64> {
        let mut usage = Usage { input: million_count * 1_000_000, ..Usage::default() };
        meter.fill_cost(&mut usage, Some(model));
        usage.cost_usd
    }

    #[test]
    fn each_request_has_the_price_of_its_model() {
        let meter = &mut create_meter("small=9/9 large=10/0 small=1/0 *=100/0", None);
        assert_eq!(measure_cost(meter, 1, "large"), Some(10.0));
        assert_eq!(measure_cost(meter, 3, "small"), Some(12.0));
        assert_eq!(measure_cost(meter, 4, "other"), Some(112.0));
    }

    #[test]
    fn the_price_of_the_selected_model_applies_to_its_full_name() {
        let meter = &mut create_meter("pro=2/0 *=100/0", Some("pro"));
        assert_eq!(measure_cost(meter, 1, "pro-preview"), Some(2.0));
    }

    #[test]
    fn a_model_without_a_price_makes_the_cost_unknown() {
        let meter = &mut create_meter("large=10/0", None);
        assert_eq!(measure_cost(meter, 1, "other"), None);
        assert_eq!(measure_cost(meter, 2, "large"), None);
    }

    #[test]
    fn a_reported_cost_is_not_replaced() {
        let mut usage = Usage { input: 1, cost_usd: Some(5.0), ..Usage::default() };
        create_meter("*=1/1", None).fill_cost(&mut usage, None);
        assert_eq!(usage.cost_usd, Some(5.0));
    }

    #[test]
    fn a_cache_price_defaults_to_the_input_price() {
        assert_eq!("a/b=1/2".parse::<ModelPrice>(), "a/b=1/2/1/1".parse());
        assert_eq!("a=1/2/3".parse::<ModelPrice>(), "a=1/2/3/1".parse());
    }

    #[test]
    fn invalid_prices_are_rejected() {
        for text in ["", "1/2", "=1/2", "a=1", "a=1/2/3/4/5", "a=-1/2", "a=NaN/2", "a=inf/2"] {
            assert!(text.parse::<ModelPrice>().is_err(), "{text}");
        }
    }
}
