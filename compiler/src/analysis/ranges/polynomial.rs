//! Polynomials with integer coefficients. An operation gives nothing if its result would be large.

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};
use wr_abi::{Quantity, Requirement};

use crate::ir::Local;

const MAX_TERMS: usize = 12;
const MAX_DEGREE: usize = 4;

/// Atoms sort in the order in which they become known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    Launch(Quantity),
    Local(Local),
}

/// A product of atoms, in their order.
pub type Monomial = SmallVec<[Atom; 2]>;

/// The terms are sorted, and no coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(Vec<(Monomial, i128)>);

impl Polynomial {
    pub fn constant(value: i128) -> Self {
        Self(Vec::from_iter(
            (value != 0).then(|| (Monomial::new(), value)),
        ))
    }

    pub fn atom(atom: Atom) -> Self {
        Self(vec![(smallvec![atom], 1)])
    }

    fn of_terms(mut terms: Vec<(Monomial, i128)>) -> Option<Self> {
        terms.sort_unstable();
        let mut merged: Vec<(Monomial, i128)> = Vec::with_capacity(terms.len());
        for (monomial, coefficient) in terms {
            match merged.last_mut() {
                Some((last, sum)) if *last == monomial => *sum = sum.checked_add(coefficient)?,
                _ => merged.push((monomial, coefficient)),
            }
        }
        merged.retain(|&(_, coefficient)| coefficient != 0);
        let is_small = merged.len() <= MAX_TERMS
            && merged
                .iter()
                .all(|(monomial, _)| monomial.len() <= MAX_DEGREE);
        is_small.then_some(Self(merged))
    }

    pub fn terms(&self) -> &[(Monomial, i128)] {
        &self.0
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.iter().flat_map(|(monomial, _)| monomial).copied()
    }

    pub fn constant_term(&self) -> i128 {
        match self.0.first() {
            Some((monomial, coefficient)) if monomial.is_empty() => *coefficient,
            _ => 0,
        }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.atoms().next().is_none().then(|| self.constant_term())
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        Self::of_terms([&self.0[..], &other.0].concat())
    }

    pub fn plus_constant(&self, value: i128) -> Option<Self> {
        self.plus(&Self::constant(value))
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&other.scaled(-1)?)
    }

    pub fn scaled(&self, factor: i128) -> Option<Self> {
        self.times(&Self::constant(factor))
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut terms = Vec::new();
        for ((left, a), (right, b)) in self.0.iter().cartesian_product(&other.0) {
            terms.push((
                left.iter().merge(right).copied().collect(),
                a.checked_mul(*b)?,
            ));
        }
        Self::of_terms(terms)
    }

    /// "This is not negative", for a host to test, if it speaks of the launch alone.
    pub fn to_requirement(&self) -> Option<Requirement> {
        let quantity = |atom: &Atom| match *atom {
            Atom::Launch(quantity) => Some(quantity),
            Atom::Local(_) => None,
        };
        let mut terms = Vec::new();
        for (monomial, coefficient) in &self.0 {
            terms.push((
                *coefficient,
                monomial.iter().map(quantity).collect::<Option<_>>()?,
            ));
        }
        Some(Requirement::Sum(terms))
    }

    /// `(slope, rest)` such that this is `slope * atom + rest`, if neither then holds the atom.
    pub fn linear_in(&self, atom: Atom) -> Option<(Self, Self)> {
        let mut slope = Vec::new();
        let mut rest = Vec::new();
        for (monomial, coefficient) in &self.0 {
            let others: Monomial = monomial
                .iter()
                .copied()
                .filter(|&factor| factor != atom)
                .collect();
            match monomial.len() - others.len() {
                0 => rest.push((others, *coefficient)),
                1 => slope.push((others, *coefficient)),
                _ => return None,
            }
        }
        Some((Self::of_terms(slope)?, Self(rest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_cancel_and_split() {
        let [x, y] = [0, 1].map(|axis| Atom::Launch(Quantity::Grid(axis)));
        let sum = Polynomial::atom(x).plus_constant(2).unwrap();
        let product = sum.times(&Polynomial::atom(y)).unwrap();
        assert_eq!(
            product.linear_in(y),
            Some((sum.clone(), Polynomial::default()))
        );
        assert_eq!(
            sum.minus(&Polynomial::atom(x)).unwrap().as_constant(),
            Some(2)
        );
        assert_eq!(sum.times(&sum).unwrap().linear_in(x), None);
        assert_eq!(sum.scaled(i128::MAX), None);
    }
}
