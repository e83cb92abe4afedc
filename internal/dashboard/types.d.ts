import type * as Contract from "../../client/typescript/src/generated/types.js";

/** A type of the contract as JSON.parse gives it, with numbers where the client has bigints. */
type Parsed<T> = T extends bigint ? number : T extends object ? { [K in keyof T]: Parsed<T[K]> } : T;

declare global {
  namespace Api {
    type Autopilot = Parsed<Contract.Autopilot>;
    type AutopilotJob = Parsed<Contract.AutopilotJob>;
    type AutopilotRequest = Parsed<Contract.AutopilotRequest>;
    type DryRun = Parsed<Contract.DryRun>;
    type GraphGrants = Parsed<Contract.GraphGrants>;
    type GraphHealth = Parsed<Contract.GraphHealth>;
    type HealthGrade = Parsed<Contract.HealthGrade>;
    type HealthTotals = Parsed<Contract.HealthTotals>;
    type HistoryPage = Parsed<Contract.HistoryPage>;
    type Operation = Parsed<Contract.Operation>;
    type OperationEnvelope = Parsed<Contract.OperationEnvelope>;
    type OperationList = Parsed<Contract.OperationList>;
    type Outcome = Parsed<Contract.Outcome>;
    type Saving = Parsed<Contract.Saving>;
    type Savings = Parsed<Contract.Savings>;
    type Session = Parsed<Contract.Session>;
    type TableHealth = Parsed<Contract.TableHealth>;
    type TableOutcome = Parsed<Contract.TableOutcome>;
    type TableReport = Parsed<Contract.TableReport>;
  }

  /** What may stand inside an element. A string is always text. */
  type Child = Node | string | false | null | undefined | Child[];

  /** Says what should be on the screen now. It is called after every change, and changes nothing itself. */
  type View = () => Child;

  type Tone = "good" | "warn" | "bad" | "busy" | "plain";

  /** One stay on one page. */
  interface Visit {
    graph: string;
    session: Api.Session;
    grants: Api.GraphGrants;
    /** The key of the table, or the id of the operation, that the page is about. */
    subject: string;
    query: URLSearchParams;
    /** Aborts when the page is left. */
    signal: AbortSignal;
  }
}
