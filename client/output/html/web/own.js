// The user's own code. The page is told which locations those are, and only moves costs to them.

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./profile.js").Samples} Samples
 */

/** Of `locations.own`, as in own_code.h. */
const [OWNER_OTHERS, OWNER_HOTLINE] = [0, 2];

/**
 * Keeps the root, the stand-in for the callers that a stack lacks, the user's calls, and hotline's
 * own cost below those.
 * @param {Profile} profile
 */
function foldCalls({ calls, locations }) {
  /** By old call: its new number, or that of its nearest caller that is kept. */
  const nearest = new Uint32Array(calls.count);
  const [caller, location, end] = [0, 1, 2].map(() => new Uint32Array(calls.count));
  let count = 1;

  for (let call = 1; call < calls.count; call++) {
    nearest[call] = nearest[calls.caller[call]];
    const owner = locations.own[calls.location[call]];
    if (calls.location[call] && owner === OWNER_OTHERS) continue;
    if (owner === OWNER_HOTLINE && !location[nearest[call]]) continue;

    caller[count] = nearest[call];
    location[count] = calls.location[call];
    nearest[call] = count++;
  }
  for (let call = count - 1; call >= 0; call--) {
    end[call] = end[call] || call + 1;
    end[caller[call]] = end[caller[call]] || end[call];
  }
  return { nearest, calls: { count, caller, location, end } };
}

/**
 * @param {Samples} samples
 * @param {Uint32Array} nearest
 * @param {Uint32Array} locationOfCall
 * @returns {Samples} Those that have a call of the user's.
 */
function foldSamples(samples, nearest, locationOfCall) {
  const call = samples.call.map((old) => nearest[old]);
  /** @type {(value: number, row: number) => boolean} */
  const isKept = (_, row) => locationOfCall[call[row]] > 0;
  const kept = call.filter(isKept);

  return {
    count: kept.length,
    call: kept,
    timeNs: samples.timeNs.filter(isKept),
    thread: samples.thread.filter(isKept),
    event: samples.event.filter(isKept),
    samples: samples.samples.filter(isKept),
    weight: samples.weight.filter(isKept),
  };
}

/** @type {WeakMap<Profile, Profile>} */
const folded = new WeakMap();

/**
 * The profile as --mine has it.
 * @param {Profile} profile
 * @returns {Profile}
 */
export function foldIntoOwnCode(profile) {
  const known = folded.get(profile);
  if (known) return known;

  const { own, counts, session } = profile;
  const { nearest, calls } = foldCalls(profile);
  const samples = foldSamples(profile.samples, nearest, calls.location);
  const isWhole = samples.count === profile.samples.count;
  const listed = [...counts.functions.values()].map((count) => ({
    ...count,
    isListed: count.isListed && count.isOwn,
    fitsSamples: count.fitsSamples && isWhole,
  }));
  const result = {
    ...profile,
    isMine: true,
    calls,
    samples,
    whole: profile.whole ?? (isWhole ? null : profile.samples),
    session: { ...session, notes: [...(own.note ? [own.note] : []), ...session.notes] },
    recording: { ...profile.recording, shownStacks: own.shownStacks },
    measure: { ...profile.measure, listsAllProcesses: profile.measure.listsAllProcesses && isWhole },
    counts: { ...counts, functions: new Map(listed.map((count) => [count.function, count])) },
  };

  folded.set(profile, result);
  return result;
}

/**
 * The share that is outside the user's code, if the summary is to begin with their lines.
 * @param {import("./slice.js").Slice} slice
 * @returns {number | null}
 */
export function findShareElsewhere(slice) {
  const { calls, locations, own, isMine } = slice.profile;
  const { sums, stride, shown, whole } = slice;
  /** @type {(first: number, end: number) => number} */
  const weightOf = (first, end) => sums[end * stride + 1] - sums[first * stride + 1];
  let [self, total, countedUntil] = [0, 0, 0];

  if (isMine || own.note) return null;
  for (let call = 1; call < calls.count; call++) {
    if (!locations.own[calls.location[call]]) continue;
    self += weightOf(call, call + 1);
    if (call < countedUntil) continue;
    countedUntil = calls.end[call];
    total += weightOf(call, countedUntil);
  }

  const elsewhere = (100 * (shown.weight - self)) / whole.weight;
  const called = (100 * (total - self)) / whole.weight;
  return elsewhere > own.elsewherePct && called >= own.calledPct ? elsewhere : null;
}
