// What some part of a profile cost, as in query/profile/cost.h. The page only adds numbers up: what
// they mean, and every threshold, comes with the profile.

/** The numbers of a cost: samples and weight, for the measure and for each term of the ratio. */
export const MOST_FIELDS = 6;

export class Cost {
  constructor() {
    this.samples = 0;
    this.weight = 0;
    this.aboveSamples = 0;
    this.above = 0;
    this.belowSamples = 0;
    this.below = 0;
  }

  /**
   * @param {Float64Array} fields Holds them in the order above.
   * @param {number} at
   * @param {number} count 2 without the ratio, or MOST_FIELDS.
   */
  static fromFields(fields, at, count) {
    const cost = new Cost();

    cost.samples = fields[at];
    cost.weight = fields[at + 1];
    if (count < MOST_FIELDS) return cost;
    cost.aboveSamples = fields[at + 2];
    cost.above = fields[at + 3];
    cost.belowSamples = fields[at + 4];
    cost.below = fields[at + 5];
    return cost;
  }

  /** @param {Cost} part */
  add(part) {
    this.samples += part.samples;
    this.weight += part.weight;
    this.aboveSamples += part.aboveSamples;
    this.above += part.above;
    this.belowSamples += part.belowSamples;
    this.below += part.below;
  }

  /**
   * @param {import("./profile.js").Profile} profile
   * @param {import("./profile.js").Samples} table
   * @param {number} row
   */
  addSample({ measure, ratio }, table, row) {
    const event = table.event[row];
    if (event === measure.event) {
      this.samples += table.samples[row];
      this.weight += table.weight[row];
    }
    if (event === ratio.terms[0].event) {
      this.aboveSamples += table.samples[row];
      this.above += table.weight[row];
    }
    if (event === ratio.terms[1].event) {
      this.belowSamples += table.samples[row];
      this.below += table.weight[row];
    }
  }

  get isZero() {
    return !this.samples && !this.aboveSamples && !this.belowSamples;
  }

  /** The weights of the ratio's two terms. */
  get terms() {
    return [this.above, this.below];
  }

  /**
   * Null where the two numbers of samples leave too large an error.
   * @param {import("./profile.js").Ratio} ratio
   */
  ratio({ largestError }) {
    const error = Math.sqrt(1 / this.aboveSamples + 1 / this.belowSamples);
    return this.below && error <= largestError ? this.above / this.below : null;
  }
}
