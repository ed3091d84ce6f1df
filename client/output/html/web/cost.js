// What some part of a profile cost, as in analysis/cost.h.

export class Cost {
  constructor() {
    this.samples = 0;
    this.weight = 0;
    this.cycleSamples = 0;
    this.cycles = 0;
    this.instructionSamples = 0;
    this.instructions = 0;
  }

  /**
   * @param {Float64Array} fields Holds them in the order above.
   * @param {number} at
   * @param {number} count 2 without the counters, or 6.
   */
  static fromFields(fields, at, count) {
    const cost = new Cost();

    cost.samples = fields[at];
    cost.weight = fields[at + 1];
    if (count === 2) return cost;
    cost.cycleSamples = fields[at + 2];
    cost.cycles = fields[at + 3];
    cost.instructionSamples = fields[at + 4];
    cost.instructions = fields[at + 5];
    return cost;
  }

  /** @param {Cost} part */
  add(part) {
    this.samples += part.samples;
    this.weight += part.weight;
    this.cycleSamples += part.cycleSamples;
    this.cycles += part.cycles;
    this.instructionSamples += part.instructionSamples;
    this.instructions += part.instructions;
  }

  /**
   * @param {import("./profile.js").Events} events
   * @param {import("./profile.js").Samples} table
   * @param {number} row
   */
  addSample(events, table, row) {
    const event = table.event[row];
    if (event === events.main) {
      this.samples += table.samples[row];
      this.weight += table.weight[row];
    }
    if (event === events.cycles) {
      this.cycleSamples += table.samples[row];
      this.cycles += table.weight[row];
    }
    if (event === events.instructions) {
      this.instructionSamples += table.samples[row];
      this.instructions += table.weight[row];
    }
  }

  get isZero() {
    return !this.samples && !this.cycleSamples && !this.instructionSamples;
  }

  /** Cycles per instruction, or null where the two counts of samples leave an error above 20%. */
  get cpi() {
    const largestVariance = 0.04;
    const variance = 1 / this.cycleSamples + 1 / this.instructionSamples;
    return this.instructions && variance <= largestVariance
      ? this.cycles / this.instructions
      : null;
  }
}
