// What Grafana's types allow in a saved dashboard.
import type { Dashboard, GraphFieldConfig, Panel, RowPanel } from "@grafana/schema";
import type * as heatmap from "@grafana/schema/dist/esm/raw/composable/heatmap/panelcfg/x/HeatmapPanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as series from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON has an enum's values, and not its members.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

type PanelOf<Name, Options, Custom> = Omit<Panel, "type" | "options" | "fieldConfig"> & {
  type: Name;
  options: Options;
  fieldConfig: {
    defaults: Omit<NonNullable<Panel["fieldConfig"]>["defaults"], "custom"> & { custom?: Custom };
    overrides: [];
  };
};

export type Saved = Json<
  Omit<Dashboard, "panels"> & {
    panels: (
      | RowPanel
      | PanelOf<"stat", stat.Options, never>
      | PanelOf<"timeseries", series.Options, GraphFieldConfig>
      | PanelOf<"heatmap", heatmap.Options, heatmap.FieldConfig>
    )[];
  }
>;
